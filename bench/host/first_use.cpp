// What happens once in a process. Each sample is a fresh process that times one step and prints it.
#include <archload/plugin.h>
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
constexpr const char* kSampleFlag = "--sample";

constexpr std::string_view kWithInit = "init:";

template <class Function>
Function* open_function(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function*>(function);
}

template <class... Args>
void call_driver(const char* name, Args... args) {
  if (open_function<int(Args...)>("libcuda.so.1", name)(args...) != 0) {
    throw std::runtime_error(std::string(name) + " failed");
  }
}

void start_cuda() { call_driver("cuInit", 0U); }

void make_context() {
  void* context = nullptr;
  start_cuda();
  call_driver("cuDevicePrimaryCtxRetain", &context, 0);
  call_driver("cuCtxSetCurrent", context);
}

// The plugin's own work for a device, which any loader would have to ask for.
void open_and_initialise(const std::string& path, archload::Device device) {
  const archload_plugin_table& table = *open_function<decltype(archload_plugin_entry)>(
      path, "archload_plugin_entry")(ARCHLOAD_ABI_VERSION);
  archload_frame frame{};
  frame.size = sizeof frame;
  frame.device = device;
  frame.set_error = [](const archload_frame*, const char* message) { std::fputs(message, stderr); };
  void* state = nullptr;
  if (table.init != nullptr && table.init(&frame, &state) != ARCHLOAD_OK) {
    throw std::runtime_error("init failed");
  }
}

// `step` is "cuInit", "available", "load", or the path of a file to dlopen, after "init:" if its
// init is to run too.
double time_step(const std::string& step, archload::Device device) {
  if (step == "cuInit") return seconds_of(start_cuda);
  if (step == "available") {
    return seconds_of([&] {
      if (!archload::open(kPlugin).available(device)) throw std::runtime_error("unavailable");
    });
  }
  // The driver's own start is no part of loading.
  archload::find_cuda_library("driver");
  if (device != archload::cpu()) make_context();
  if (step.starts_with(kWithInit)) {
    return seconds_of([&] { open_and_initialise(step.substr(kWithInit.size()), device); });
  }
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
    execl("/proc/self/exe", "host_bench", kSampleFlag, step.c_str(),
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

void load_cost(benchmark::State& state, archload::Device device, std::string_view baseline) {
  const std::optional<archload::Candidate> variant = variant_for(state, device);
  if (!variant) return;
  state.SetLabel(variant->variant);
  compare(
      state, [&] { return sample(std::string(baseline) + variant->path, device); },
      [&] { return sample("load", device); });
}

void availability_against_cuinit(benchmark::State& state) {
  const archload::Device gpu = archload::cuda(0);
  if (!variant_for(state, gpu)) return;
  compare(state, [&] { return sample("cuInit", gpu); }, [&] { return sample("available", gpu); });
}

BENCHMARK_CAPTURE(load_cost, cpu_against_dlopen, archload::cpu(), "")
    ->Iterations(51)
    ->UseManualTime();
BENCHMARK_CAPTURE(load_cost, gpu_against_dlopen, archload::cuda(0), "")
    ->Iterations(5)
    ->UseManualTime();
BENCHMARK_CAPTURE(load_cost, gpu_against_dlopen_and_init, archload::cuda(0), kWithInit)
    ->Iterations(5)
    ->UseManualTime();
BENCHMARK(availability_against_cuinit)->Iterations(7)->UseManualTime();

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    if (argc == 4 && std::string_view(argv[1]) == bench::kSampleFlag) {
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
