#include "select/several_gpus.hpp"

namespace archload::host {
namespace {

// First the one whose search order suits them all: the oldest, but not 9.0, whose folder is for
// that GPU alone.
std::vector<Target> in_search_order(std::vector<Target> targets) {
  std::ranges::sort(targets, {}, [](const Target& target) {
    return std::pair(target.gpu == Version{9, 0}, target.gpu);
  });
  if (targets.size() > 1) {
    targets[0].note = "The visible GPUs differ, and one file must serve them all.";
  }
  return targets;
}

}  // namespace

std::vector<Target> targets_of(archload_device device, Ask ask) {
  std::vector<Target> targets;
  if (device.type == ARCHLOAD_DEVICE_ANY) {
    for (const int index : one_of_each_kind(visible_gpus(ask).visible)) {
      targets.push_back(target_of({ARCHLOAD_DEVICE_CUDA, index}, ask));
    }
  }
  if (targets.empty()) targets.push_back(target_of(device, ask));
  return targets;
}

Report select_for_most(const Request& request, Kind& kind, const System& system,
                       const std::vector<Target>& targets, Mode mode) {
  if (targets.size() == 1) return select(request, kind, system, targets, mode);
  std::vector<Target> served;
  std::vector<Target> left_out;
  for (const Target& target : targets) {
    served.push_back(target);
    if (select(request, kind, system, in_search_order(served), Mode::kPredict).chosen()) continue;
    served.pop_back();
    left_out.push_back(target);
  }
  if (served.empty()) {  // only a load can tell more
    served.push_back(left_out.front());
    left_out.erase(left_out.begin());
  }
  Report report = select(request, kind, system, in_search_order(served), mode);
  const Candidate* chosen = report.chosen();
  if (chosen == nullptr) return report;
  for (const Target& target : left_out) {
    const Judgement why =
        try_candidate(*chosen, request, kind, system, {&target, 1}, Mode::kPredict);
    if (why.ok()) continue;
    report.notes.push_back(
        fmt::format("{} does not serve {}: {} {}. Keep its work off that GPU, or hide it "
                    "(CUDA_VISIBLE_DEVICES).",
                    request.name, target.text(), chosen->path, why.detail));
  }
  return report;
}

}  // namespace archload::host
