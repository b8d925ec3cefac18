// Loading the project of `archload new` from source, against nvcc on its kernel alone. Each load is
// timed in a fresh process, for GPU 0 or else a simulated sm90.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>

#include "cuda/driver.hpp"
#include "cuda/names.hpp"
#include "host/paired.hpp"
#include "jit/toolchains.hpp"
#include "load/plugin.hpp"
#include "os/files.hpp"
#include "os/linux/subprocess.hpp"
#include "os/process.hpp"
#include "os/writing.hpp"

namespace bench {
namespace {

using namespace archload::host;

constexpr const char* kName = "fresh";
constexpr std::string_view kSampleFlag = "--sample";

Target bench_target() {
  const Target found = target_of({ARCHLOAD_DEVICE_ANY, 0}, Ask::kCuda);
  return found.gpu ? found : simulated_target("sm90", "");
}

std::string must_run(const Strings& command, const Strings& variables = {}) {
  const os::Finished result = os::run_program(command, variables);
  if (!result.succeeded) throw std::runtime_error(command[0] + " failed:\n" + result.output);
  return result.output;
}

// Prints the seconds, then whether a child process ran.
void time_load() {
  driver();  // its start is no part of loading
  const Target target = bench_target();
  const auto children_work = [] {
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_minflt;
  };
  const long before = children_work();
  const double seconds = seconds_of([&] {
    Plugin plugin(make_request(kName, {.roots = {kName}}));
    const Loaded loaded =
        target.simulated ? plugin.load_simulated(target) : plugin.load({ARCHLOAD_DEVICE_CUDA, 0});
    if (loaded.variants.empty()) throw std::runtime_error(loaded.report->text());
  });
  std::printf("%.9f %s", seconds, children_work() == before ? "alone" : "spawned");
}

double sample_load(bool cold) {
  if (cold) os::remove_all("cache");
  const std::string output = must_run({os::executable_path(), std::string(kSampleFlag)},
                                      {"ARCHLOAD_CACHE=cache", "ARCHLOAD_LOG=off"});
  if (output.ends_with("spawned") != cold) {
    throw std::runtime_error(cold ? "a cold load compiled nothing" : "a hit started a process");
  }
  return std::stod(output);
}

void write_bare_kernel() {
  const std::string plugin = os::read_file(fmt::format("{0}/{0}.cu", kName), 1 << 20);
  const size_t kernel = plugin.find("constexpr int kThreads");
  os::write_new_file(
      "bare.cu",
      "#include <stdint.h>\n" + plugin.substr(kernel, plugin.find("#endif", kernel) - kernel) +
          "extern \"C\" void launch(float* out, const float* input, int64_t count, float beta) {\n"
          "  swish_kernel<<<blocks_for(count), kThreads>>>(input, beta, out, count);\n}\n",
      os::Access::kOwner);
}

void against_nvcc(benchmark::State& state, bool cold) try {
  const Target target = bench_target();
  std::string nvcc;
  use_best_toolchain(find_cxx_compiler(true), find_nvccs({}), target,
                     [&](const Toolchain& toolchain) { nvcc = toolchain.nvcc->found.path; });
  // Its quickest way to the same image.
  const Strings bare{
      nvcc,      fmt::format("-gencode=arch=compute_{0},code=sm_{0}", Arch{*target.gpu}.text()),
      "-O2",     "--no-device-link",
      "-shared", "-Xcompiler=-fPIC",
      "bare.cu", "-o",
      "bare.so"};
  sample_load(true);
  state.SetLabel(target.text());
  compare(
      state, [&] { return seconds_of([&] { must_run(bare); }); },
      [&] { return sample_load(cold); });
} catch (const std::exception& error) {
  state.SkipWithError(error.what());
}

BENCHMARK_CAPTURE(against_nvcc, cold_build, true)->Iterations(7)->UseManualTime();
BENCHMARK_CAPTURE(against_nvcc, cache_hit, false)->Iterations(7)->UseManualTime();

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  using namespace bench;
  if (argc == 2 && argv[1] == kSampleFlag) {
    time_load();
    return 0;
  }
  benchmark::Initialize(&argc, argv);
  const os::TemporaryFolder folder("/tmp/jit_bench-");
  if (chdir(folder.path().c_str()) != 0) throw std::runtime_error("cannot enter " + folder.path());
  must_run({install_prefix() + "/bin/archload", "new", kName});
  write_bare_kernel();
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
