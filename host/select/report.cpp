#include "select/report.hpp"

#include <span>

#include "os/system.hpp"

namespace archload::host {
namespace {

// Lower is likelier to be why nothing loaded. A file that was meant for this target and is broken
// says more than one that was meant for another, or a stranger of the same name.
int unlikeliness(const Candidate& candidate) {
  const Verdict verdict = candidate.judgement.verdict;
  if (candidate.tier == Tier::kSystem && verdict == Verdict::kNotAPlugin) return 6;
  if (candidate.tier == Tier::kRescue) return 5;
  if (verdict == Verdict::kMissingOp) return 1;
  if (candidate.excluded()) return verdict == Verdict::kNotTried ? 4 : 3;
  return verdict == Verdict::kNoImage ? 2 : 0;
}

const Candidate& likeliest_cause(const std::vector<Candidate>& candidates) {
  return *std::min_element(
      candidates.begin(), candidates.end(),
      [](const Candidate& a, const Candidate& b) { return unlikeliness(a) < unlikeliness(b); });
}

bool is_for_other_devices(const Candidate& candidate) {
  return candidate.tier == Tier::kRescue || candidate.judgement.verdict == Verdict::kNoImage;
}

std::span<const Candidate> after_chosen(const Report& report) {
  const Candidate* const end = report.candidates.data() + report.candidates.size();
  return {report.chosen() != nullptr ? report.chosen() + 1 : end, end};
}

std::string nothing_found(const Report& report) {
  if (!report.near_miss.empty()) {
    return printable(report.plugin + " was not found: " + report.near_miss);
  }
  if (!report.forced_variant.empty()) {
    return fmt::format(
        "{0} was not found in {1}/, the variant that is forced. Install that variant, or stop "
        "forcing it (ARCHLOAD_VARIANT).",
        report.plugin, report.forced_variant);
  }
  return fmt::format(
      "{0} was not found: no {0}{1} or source for it is in any folder searched. Install it, or "
      "name the folder that holds its variants as a root (ARCHLOAD_PATH).",
      report.plugin, os::kLibrarySuffix);
}

}  // namespace

bool Candidate::excluded() const {
  constexpr Verdict kByOptions[] = {Verdict::kFastMath, Verdict::kMissingOp, Verdict::kDisabled,
                                    Verdict::kNotTried};
  return contains(kByOptions, judgement.verdict);
}

const Candidate* Report::chosen() const {
  for (const Candidate& candidate : candidates) {
    if (candidate.judgement.ok()) return &candidate;
  }
  return nullptr;
}

std::vector<const Candidate*> Report::in_use() const {
  std::vector<const Candidate*> used;
  for (const Candidate& candidate : candidates) {
    if (candidate.judgement.ok()) used.push_back(&candidate);
  }
  return used;
}

const Candidate* Report::first_failure() const {
  for (const Candidate& candidate : candidates) {
    if (candidate.judgement.ok()) break;
    if (candidate.failed()) return &candidate;
  }
  return nullptr;
}

std::string Report::describe_ops(const Candidate& candidate) const {
  Strings earlier;
  for (const Candidate* other : in_use()) {
    if (other == &candidate) break;
    earlier.insert(earlier.end(), other->ops.begin(), other->ops.end());
  }
  Strings whole;
  Strings declined;
  for (const std::string& op : candidate.ops)
    (contains(earlier, op) ? declined : whole).push_back(op);
  if (!declined.empty()) {
    whole.push_back((whole.empty() ? "declined calls of " : "and declined calls of ") +
                    join(declined, ", "));
  }
  return whole.empty() ? "no op" : join(whole, ", ");
}

std::string Report::why_no_more_have(const std::string& op) const {
  const bool is_served = std::ranges::any_of(
      in_use(), [&](const Candidate* candidate) { return contains(candidate->ops, op); });
  std::string text;
  for (const Candidate& candidate : after_chosen(*this)) {
    if (is_served && is_for_other_devices(candidate)) continue;
    const bool has_it = contains(candidate.ops, op);
    if (candidate.judgement.ok() || !(has_it || (candidate.ops.empty() && candidate.failed()))) {
      continue;
    }
    text += fmt::format(" {} {} the op, but {}. {}", candidate.path, has_it ? "has" : "may have",
                        candidate.judgement.detail, candidate.judgement.remedy);
  }
  return printable(text);
}

archload_status Report::status() const {
  if (obstacle_status != ARCHLOAD_OK) return obstacle_status;
  if (chosen() != nullptr) return ARCHLOAD_OK;
  return candidates.empty() ? ARCHLOAD_NOT_FOUND : ARCHLOAD_UNUSABLE;
}

std::string Report::headline() const {
  if (!obstacle.empty()) return printable(plugin + ": " + obstacle);
  if (const Candidate* winner = chosen()) {
    return printable(fmt::format("{} for {}: {}", plugin, target.short_text(), winner->path));
  }
  if (candidates.empty()) return nothing_found(*this);
  const Candidate& cause = likeliest_cause(candidates);
  const Judgement& judgement = cause.judgement;
  const bool unfit = judgement.verdict == Verdict::kNoImage || cause.excluded();
  const std::string remedy =
      unfit && !forced_variant.empty()
          ? fmt::format("Stop forcing {} (ARCHLOAD_VARIANT), so that others are tried.",
                        forced_variant)
          : judgement.remedy;
  return printable(trim(fmt::format("{} cannot load for {}: {} {}. {}", plugin, target.short_text(),
                                    cause.path, judgement.detail, remedy)));
}

Strings Report::warnings() const {
  const Candidate* winner = chosen();
  if (winner == nullptr) return {};  // the error shows the whole report
  Strings lines = notes;
  if (const Candidate* failure = first_failure()) {
    lines.push_back(fmt::format("{} for {} falls back to {}, because {} {}. {}", plugin,
                                target.short_text(), winner->path, failure->path,
                                failure->judgement.detail, failure->judgement.remedy));
  }
  for (const Candidate& later : after_chosen(*this)) {
    if (!later.failed() || is_for_other_devices(later)) continue;
    lines.push_back(fmt::format("{} for {} gets nothing from {}, which {}. {}", plugin,
                                target.short_text(), later.path, later.judgement.detail,
                                later.judgement.remedy));
  }
  for (std::string& line : lines) line = printable(trim(line));
  return lines;
}

std::string Report::text() const {
  Strings lines{headline()};
  if (obstacle_status != ARCHLOAD_NO_SUCH_DEVICE) lines.push_back("Target: " + target.text());
  if (!forced_variant.empty()) lines.push_back("  The variant " + forced_variant + " is forced.");
  if (!target.note.empty()) lines.push_back("  " + target.note);
  for (const std::string& note : notes) lines.push_back("  " + note);

  size_t width = 0;
  for (const Candidate& candidate : candidates) {
    width = std::max(width, std::string_view(verdict_name(candidate.judgement.verdict)).size());
  }
  if (!candidates.empty()) lines.emplace_back("Candidates, in order:");
  for (const Candidate& candidate : candidates) {
    const Judgement& judgement = candidate.judgement;
    const char mark = &candidate == chosen() ? '*' : judgement.ok() ? '+' : ' ';
    lines.push_back(fmt::format("{} {:<7}  {:<{}}  {}", mark, tier_name(candidate.tier),
                                verdict_name(judgement.verdict), width, candidate.path));
    if (!judgement.detail.empty()) {
      lines.push_back(fmt::format("{:{}}{}", "", width + 13, judgement.detail));
    }
    if (judgement.ok() && in_use().size() > 1) {
      lines.push_back(fmt::format("{:{}}serves {}", "", width + 13, describe_ops(candidate)));
    } else if (!is_for_other_devices(candidate) && !judgement.ok() && !candidate.ops.empty()) {
      lines.push_back(
          fmt::format("{:{}}would serve {}", "", width + 13, join(candidate.ops, ", ")));
    }
    if (judgement.output.empty()) continue;
    for (const std::string& line : split(trim(judgement.output), "\n")) {
      lines.push_back("    | " + line);
    }
  }
  if (chosen() == nullptr && !searched.empty()) {
    lines.emplace_back("Folders searched:");
    for (const std::string& folder : searched) lines.push_back("  " + folder);
  }
  for (std::string& line : lines) line = printable(line);
  return join(lines, "\n");
}

}  // namespace archload::host
