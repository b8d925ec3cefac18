#include "verify/runners.hpp"

#include <archload/types.hpp>
#include <chrono>

#include "jit/jit.hpp"
#include "load/frame.hpp"
#include "select/search.hpp"
#include "verify/device_memory.hpp"

namespace archload::host {
namespace {

constexpr std::chrono::duration<double> kTimingSpan = std::chrono::milliseconds(5);

Judgement load_runner(const Demands& demands, Runner& runner) {
  std::string library = runner.candidate.path;
  if (runner.candidate.tier == Tier::kSource) {
    if (!demands.request.jit) return {Verdict::kDisabled, "is source, and ARCHLOAD_JIT is off"};
    const Build build = build_source(demands.request, runner.candidate, demands.target);
    if (!build.judgement.ok()) return build.judgement;
    library = build.library;
  }
  // Judged as a first choice, since a rescue would refuse fast math.
  const Judgement judgement = load_file(library, {}, demands, runner.device, runner.loaded);
  runner.fast_math = judgement.ok() && Variant::facts_of(library).manifest->fast_math;
  return judgement;
}

void add_runners(const Request& request, archload_device device, std::vector<Runner>& runners) {
  const Target target = target_of(device, Ask::kCuda);
  bool has_compiled = false;
  search(request, target, [&](const Candidate& candidate) {
    if (candidate.tier == Tier::kSource && has_compiled) return false;
    Runner runner{candidate, device};
    if (candidate.judgement.verdict == Verdict::kNotTried) {
      runner.candidate.judgement = load_runner({request, target}, runner);
    }
    has_compiled |= candidate.tier != Tier::kSource && runner.loaded.variant != nullptr;
    runners.push_back(std::move(runner));
    return true;
  });
}

template <class Call>
double seconds_for_each(const Call& call, const DeviceMemory& memory) {
  for (int count = 1;; count *= 4) {
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < count; ++done) call();
    memory.synchronise();
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    if (spent >= kTimingSpan) return spent.count() / count;
  }
}

}  // namespace

std::string Runner::variant_text() const {
  if (candidate.tier == Tier::kSource) {
    return candidate.variant.empty() ? "source" : candidate.variant + " source";
  }
  std::string text = candidate.variant;
  if (text.empty()) text = candidate.tier == Tier::kSystem ? "system" : "root";
  const std::string file = os::file_name(candidate.path);
  const size_t tags = file.find('.');
  return file.ends_with(".so") ? text + file.substr(tags, file.size() - 3 - tags) : text;
}

bool Runner::is_broken() const {
  constexpr Verdict kForOthers[] = {Verdict::kNoImage, Verdict::kDriverTooOld, Verdict::kWrongCpu};
  return candidate.failed() && candidate.tier != Tier::kSystem &&
         !contains(kForOthers, candidate.judgement.verdict);
}

std::vector<Runner> load_runners(const Request& request, std::optional<int> gpu) {
  std::vector<Runner> runners;
  add_runners(request, cpu(), runners);
  for (const int index :
       gpu ? std::vector{*gpu} : one_of_each_kind(visible_gpus(Ask::kCuda).visible)) {
    add_runners(request, cuda(index), runners);
  }
  std::stable_sort(runners.begin(), runners.end(), [](const Runner& a, const Runner& b) {
    return std::pair(a.fast_math, a.device.type) < std::pair(b.fast_math, b.device.type);
  });
  return runners;
}

Run run_op(const Runner& runner, const Schema& op, const Arguments& arguments) {
  DeviceMemory memory(runner.device);
  std::vector<void*> addresses;
  for (const Argument& argument : arguments) {
    addresses.push_back(argument.is_tensor() ? memory.upload(argument.bytes) : nullptr);
  }
  const Values values(arguments, addresses, runner.device);
  Frame frame(runner.device, values.data(), values.size(), runner.loaded.state, nullptr);
  const auto check = [&](archload_status status) {
    if (status != ARCHLOAD_OK) throw HostError(status, frame.error(status));
  };
  const archload_op_def& definition = runner.loaded.variant->definition(op);
  if (definition.scratch != nullptr) {
    uint64_t bytes = 0;
    check(definition.scratch(&frame.raw, &bytes));
    frame.raw.scratch = memory.allocate(bytes);
    frame.raw.scratch_bytes = bytes;
  }

  check(definition.call(&frame.raw));
  memory.synchronise();
  Run run{arguments, 0};
  for (size_t index = 0; index < arguments.size(); ++index) {
    memory.download(addresses[index], run.after[index].bytes);
  }
  // An op that works in place now sees its own results, and is free to refuse them.
  run.seconds = seconds_for_each([&] { definition.call(&frame.raw); }, memory);
  return run;
}

}  // namespace archload::host
