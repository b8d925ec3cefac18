// A folder to audit, and kernels to put into it.
#pragma once

#include "audited.hpp"
#include "packed.hpp"

namespace archload::test {

inline const std::string kFill = "_Z4fillPf";
inline const std::string kGemm1 = "_ZN4fast4gemmILi1EEEvv";
inline const std::string kGemm2 = "_ZN4fast4gemmILi2EEEvv";

class Gate : public testing::Test {
 protected:
  Audited audit(const Arguments& arguments = {}) const { return Audited(root.path(), arguments); }
  std::string text(Arguments arguments = {}) const {
    arguments.insert(arguments.begin(), {"audit", root.path()});
    return run_archload(arguments).out;
  }

  std::string unmet(const std::string& gpus, Arguments more = {}) const {
    more.insert(more.end(), {"--require", gpus});
    return audit(more).problem("requirement-not-met");
  }

  // "NAME missing" or "NAME empty" for each kernel of the first file that a GPU lacks.
  static std::string lacking(const Audited& audited, const std::string& gpu) {
    std::string found;
    for (const auto& kernel : audited.json.at("files").at(0).at("kernels")) {
      for (const char* state : {"missing", "empty", "unknown"}) {
        for (const auto& each : kernel.at(state)) {
          if (each == gpu) found += kernel.value("name", "") + " " + state + ";";
        }
      }
    }
    return found;
  }

  void build(const std::string& containers) const { library_of(root / "libops.so", containers); }

  std::string save_baseline(const Arguments& arguments = {}) const {
    return write_file(elsewhere / "old.json", audit(arguments).json.dump());
  }

  const TempDir root;
  const TempDir elsewhere;
};

}  // namespace archload::test
