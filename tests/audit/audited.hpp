// Running `archload audit --json`, and libraries for it to look at.
#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "support/libraries.hpp"
#include "support/matchers.hpp"

namespace archload::test {

// A library with no manifest, of one container. It can be imported as `ops`, if that is its name.
inline std::string foreign(const std::string& path, const Images& images,
                           const Arguments& flags = {}) {
  const char* entry = path.find("/ops.") != std::string::npos ? "void PyInit_ops(void) {}\n" : "";
  return build_library(path, entry + device_code_source({images}), flags);
}

// Link flags for needing a soname that is then nowhere.
inline Arguments needing(const TempDir& elsewhere, const Arguments& sonames) {
  Arguments flags;
  for (const std::string& soname : sonames) flags.push_back(build_library(elsewhere / soname));
  return flags;
}

struct Audited {
  explicit Audited(const std::string& path, Arguments arguments = {},
                   const Environment& environment = {}) {
    arguments.insert(arguments.begin(), {"audit", "--json", path});
    const Result result = run_archload(arguments, {.environment = environment});
    status = result.status;
    json = nlohmann::json::parse(result.out);
  }

  // "SEVERITY: DETAIL" for each problem of this code.
  std::string problem(const std::string& code) const {
    std::string text;
    for (const auto& problem : json.at("problems")) {
      if (problem["code"] != code) continue;
      text += problem.value("severity", "") + ": " + problem.value("detail", "") + "\n";
    }
    return text;
  }

  std::string problems() const { return json.at("problems").dump(); }
  std::string error() const { return json.value("error", ""); }

  // The file that a GPU gets of the first module.
  std::string gets(const std::string& gpu) const {
    const auto& choice = json.at("selection").at(0).at("gpus").at(gpu);
    return choice.is_null() ? "nothing" : choice.value("path", "");
  }

  int status;
  nlohmann::json json;
};

}  // namespace archload::test
