// What happens once in a process. Each sample is a fresh process that times one step and prints it.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <archload/archload.hpp>
#include <cstdio>
#include <string>

#include "paired.hpp"

namespace bench {
namespace {

constexpr const char* kPlugin = "common_ops";
constexpr std::string_view kSampleFlag = "--sample";

void start_cuda() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* init = driver != nullptr ? dlsym(driver, "cuInit") : nullptr;
  if (init == nullptr || reinterpret_cast<int (*)(unsigned)>(init)(0) != 0) {
    throw std::runtime_error("cuInit failed");
  }
}

// `step` is "cuInit", "available", "load" or the path of a file to dlopen.
double time_step(const std::string& step, archload::Device device) {
  if (step == "cuInit") return seconds_of(start_cuda);
  if (step == "available") {
    return seconds_of([&] {
      if (!archload::open(kPlugin).available(device)) throw std::runtime_error("unavailable");
    });
  }
  // The driver's own start is no part of loading.
  archload::find_cuda_library("driver");
  if (device != archload::cpu()) start_cuda();
  if (step == "load") return seconds_of([&] { archload::open(kPlugin).load(device); });
  return seconds_of([&] {
    if (dlopen(step.c_str(), RTLD_NOW) == nullptr) throw std::runtime_error(dlerror());
  });
}

double sample(const std::string& step, archload::Device device) {
  int ends[2];
  if (pipe(ends) != 0) throw std::runtime_error("no pipe");
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    execl("/proc/self/exe", "host_bench", kSampleFlag.data(), step.c_str(),
          device == archload::cpu() ? "cpu" : "gpu", nullptr);
    _exit(1);
  }
  close(ends[1]);
  double seconds = 0;
  const bool whole = read(ends[0], &seconds, sizeof seconds) == sizeof seconds;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  if (!whole) throw std::runtime_error("the sample of " + step + " failed");
  return seconds;
}

// The file that the device gets; without one, the benchmark is marked as not run.
std::optional<archload::Candidate> variant_for(benchmark::State& state, archload::Device device) {
  const archload::Report report = archload::open(kPlugin).report(device);
  const std::string text = report.text();
  if (!report.chosen()) state.SkipWithError(text.substr(0, text.find('\n')).c_str());
  return report.chosen();
}

void load_cost(benchmark::State& state, archload::Device device) {
  const std::optional<archload::Candidate> variant = variant_for(state, device);
  if (!variant) return;
  state.SetLabel(variant->variant);
  compare(
      state, [&] { return sample(variant->path, device); }, [&] { return sample("load", device); });
}

void availability_against_cuinit(benchmark::State& state) {
  const archload::Device gpu = archload::cuda(0);
  if (!variant_for(state, gpu)) return;
  compare(state, [&] { return sample("cuInit", gpu); }, [&] { return sample("available", gpu); });
}

BENCHMARK_CAPTURE(load_cost, cpu, archload::cpu())->Iterations(51)->UseManualTime();
BENCHMARK_CAPTURE(load_cost, gpu, archload::cuda(0))->Iterations(7)->UseManualTime();
BENCHMARK(availability_against_cuinit)->Iterations(7)->UseManualTime();

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    if (argc == 4 && argv[1] == bench::kSampleFlag) {
      const double seconds = bench::time_step(
          argv[2], std::string_view(argv[3]) == "cpu" ? archload::cpu() : archload::cuda(0));
      return std::fwrite(&seconds, sizeof seconds, 1, stdout) == 1 ? 0 : 1;
    }
    benchmark::Initialize(&argc, argv);
    benchmark::RunSpecifiedBenchmarks();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
