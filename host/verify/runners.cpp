#include "verify/runners.hpp"

#include <archload/types.hpp>

#include "os/files.hpp"
#include "select/selection.hpp"

namespace archload::host {
namespace {

void add_runners(Request request, archload_device device, std::vector<Runner>& runners) {
  request.strict = false;
  PluginLoader loader({}, device);
  const Report report = select(request, loader, PluginHost(request.site_packages),
                               target_of(device, Ask::kCuda), Mode::kLoadAll);
  auto loaded = loader.loaded().begin();
  for (const Candidate& candidate : report.candidates) {
    Runner& runner = runners.emplace_back(Runner{candidate, device});
    if (!candidate.judgement.ok()) continue;
    runner.loaded = *loaded++;
    runner.fast_math = runner.loaded.fast_math;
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
  return os::comparable(file).ends_with(os::kLibrarySuffix)
             ? text + file.substr(tags, file.rfind('.') - tags)
             : text;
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
