#include "audit/kernels.hpp"

#include <fmt/core.h>

#include <set>

#include "audit/wording.hpp"
#include "images/kernels.hpp"

namespace archload::host::audit {
namespace {

// "661 on sm90, 501 on sm120 and sm121, of 3752: marlin::Marlin (480)", or empty.
std::string describe_gaps(const Audit& audit, const Library& library, KernelState state,
                          const std::vector<Version>& gpus) {
  std::map<size_t, Strings, std::greater<>> gpus_by_count;
  std::set<std::string> all;
  for (size_t index = 0; index < audit.targets.size(); ++index) {
    const Target& target = audit.targets[index];
    if (!target.gpu || !contains(gpus, *target.gpu) || !audit.uses(index, library)) continue;
    const Strings names = kernels_in_state(*library.kernel_table, index, state);
    if (!names.empty()) gpus_by_count[names.size()].push_back(target.short_text());
    all.insert(names.begin(), names.end());
  }
  if (all.empty()) return "";
  Strings counts;
  for (const auto& [count, names] : gpus_by_count) {
    counts.push_back(fmt::format("{} on {}", count, join(names, " ")));
  }
  return fmt::format("Of the {} in {}, these are {}: {}. They are {}.",
                     count_text(library.kernel_table->kernels.size(), "kernel"), library.shown,
                     kernel_state_name(state), join(counts, ", "),
                     describe_families({all.begin(), all.end()}));
}

}  // namespace

std::vector<std::pair<std::string, size_t>> count_by_family(const Strings& names) {
  std::map<std::string, size_t> counts;
  for (const std::string& name : names) ++counts[kernel_family(name).substr(0, 200)];
  std::vector<std::pair<std::string, size_t>> sorted(counts.begin(), counts.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return sorted;
}

std::string describe_families(const Strings& names) {
  Strings families;
  for (const auto& [family, count] : count_by_family(names)) {
    families.push_back(count == 1 ? family : fmt::format("{} ({})", family, count));
  }
  return some_of(families);
}

std::vector<Problem> check_kernels(const Audit& audit, const std::vector<Version>& required) {
  std::vector<Version> watched = required;
  for (size_t index = 0; required.empty() && index < audit.targets.size(); ++index) {
    if (audit.is_shown(index)) watched.push_back(*audit.targets[index].gpu);
  }
  std::vector<Problem> problems;
  for (const Library& library : audit.package.libraries) {
    if (!library.kernel_table) continue;
    if (const std::string gaps = describe_gaps(audit, library, KernelState::kEmpty, watched);
        !gaps.empty()) {
      problems.push_back(
          {"empty-kernels", Severity::kWarning,
           gaps + " An empty kernel does no work, so check that none is launched there."});
    }
    if (const std::string gaps = describe_gaps(audit, library, KernelState::kMissing, required);
        !gaps.empty()) {
      problems.push_back({"missing-kernels", Severity::kWarning, gaps});
    }
    if (library.kernel_table->unread_images != 0) {
      problems.push_back(
          {"unread-images", Severity::kWarning,
           fmt::format("{} has {} whose kernels are not counted, being damaged, "
                       "unfamiliar or over a limit.",
                       library.shown, count_text(library.kernel_table->unread_images, "image"))});
    }
  }
  return problems;
}

}  // namespace archload::host::audit
