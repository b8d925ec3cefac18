#include "verify/runners.hpp"

#include <archload/types.hpp>

#include "jit/jit.hpp"
#include "select/search.hpp"

namespace archload::host {
namespace {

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

}  // namespace archload::host
