// A source plugin, a private cache, and the real compilers behind wrappers that count their runs.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <string>

#include "support/matchers.hpp"
#include "support/stand_in.hpp"

namespace archload::test {

inline constexpr const char* kArchload = ARCHLOAD_TEST_BUILD_DIR "/bin/archload";

#define SKIP_WITHOUT_NVCC() \
  if (*ARCHLOAD_TEST_NVCC == '\0') GTEST_SKIP() << "needs nvcc"

// A plugin whose version is a C string expression, so that a report shows which build it is.
inline std::string plugin_source(const std::string& version, const std::string& before = "") {
  return before + R"(
#include <archload/plugin.hpp>
#ifdef ARCHLOAD_WITH_CUDA
__global__ void fill(int* out) { *out = 1; }
#endif
static void answer(const archload::Context&, archload::MutableTensor out) { *out.data<int>() = 42; }
ARCHLOAD_OP(answer, "out")
ARCHLOAD_PLUGIN(demo, )" +
         version + ")\n";
}

// The same through the C header, which is much quicker to compile.
inline std::string small_plugin(const std::string& version, const std::string& before = "") {
  return before + "\n#define SMALL_VERSION " + version + R"source(
#include <archload/plugin.h>
#ifdef ARCHLOAD_WITH_CUDA
__global__ void fill(int* out) { *out = 1; }
#endif
ARCHLOAD_DECLARE_MANIFEST(manifest, "demo", SMALL_VERSION);
ARCHLOAD_DECLARE_OP(record, "answer(Tensor! out)");
static archload_status answer(const archload_frame* frame) {
  *static_cast<int*>(frame->args[0].as.tensor->data) = 42;
  return ARCHLOAD_OK;
}
static const archload_op_def op = {.size = sizeof op, .record = record, .call = answer};
static const archload_op_def* const ops[] = {&op, nullptr};
static const archload_plugin_table table = {
    .size = sizeof table, .abi_version = 1, .manifest = manifest, .ops = ops};
const archload_plugin_table* archload_plugin_entry(uint32_t) { return &table; }
)source";
}

inline std::string write_script(const std::string& path, const std::string& lines) {
  chmod(write_file(path, "#!/bin/sh\n" + lines + "\n").c_str(), 0755);
  return path;
}

class SourceBuild : public testing::Test {
 protected:
  SourceBuild() {
    write_file(source, plugin_source("\"one\""));
    environment["CXX"] = wrap("c++", ARCHLOAD_TEST_CXX_COMPILER);
  }

  // `first` runs before each compilation.
  std::string wrap(const std::string& name, const std::string& compiler,
                   const std::string& first = ":") const {
    return write_script(dir / ("bin/" + name), "case \" $* \" in *' -c '*) echo >> '" + log +
                                                   "'; " + first + ";; esac\nexec '" + compiler +
                                                   "' \"$@\"");
  }

  void use_nvcc() {
    environment["CUDACXX"] = wrap("nvcc", ARCHLOAD_TEST_NVCC);
    environment["CUDAHOSTCXX"] = ARCHLOAD_TEST_CXX_COMPILER;
  }

  size_t compilations() const { return exists(log) ? read_file(log).size() : 0; }

  Arguments command(const std::string& verb = "load", const Arguments& more = {}) const {
    Arguments words{kArchload, verb, "demo", "--root", root};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  Result load(const Arguments& more = {}) const {
    return run(command("load", more), {environment});
  }
  Result explain(const Arguments& more = {}) const {
    return run(command("explain", more), {environment});
  }

  // The version that loading gives, or else all that it said.
  std::string loaded_version(const Arguments& more = {}) const {
    const Result result = load(more);
    const size_t at = result.out.find("math, version ");
    if (result.status != 0 || at == std::string::npos) return result.all();
    return result.out.substr(at + 14, result.out.find('\n', at) - at - 14);
  }

  Arguments cached(const std::string& suffix = "") const {
    Arguments paths;
    if (!exists(cache)) return paths;
    for (const auto& entry : std::filesystem::directory_iterator(cache)) {
      if (entry.path().string().ends_with(suffix)) paths.push_back(entry.path());
    }
    return paths;
  }

  void set_flags(const std::string& json_list) const {
    write_file(root + "/demo.build.json", R"({"flags": )" + json_list + "}");
  }

  void move_cache(const std::string& path) { environment["ARCHLOAD_CACHE"] = cache = path; }

  TempDir dir;
  std::string root = dir / "root";
  std::string source = root + "/demo.cu";
  std::string cache = dir / "cache";
  std::string log = dir / "compilations";
  Environment environment = without_gpus({{"ARCHLOAD_CACHE", cache}});
};

}  // namespace archload::test
