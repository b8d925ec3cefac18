#include "select/selection.hpp"

#include "base/log.hpp"
#include "cuda/catalog.hpp"
#include "jit/jit.hpp"
#include "select/diagnosis.hpp"
#include "select/near_miss.hpp"
#include "select/search.hpp"

namespace archload::host {
namespace {

std::optional<Judgement> ruled_out(const Candidate& candidate, const Report& report,
                                   const Request& request) {
  if (request.disabled) return Judgement{Verdict::kDisabled, "is switched off by ARCHLOAD_DISABLE"};
  // A forced variant and a list of sources are already as exact as a choice can be.
  const bool named = !report.forced_variant.empty() || !request.sources.files.empty();
  if (request.strict && candidate.tier != Tier::kArch && !named) {
    return Judgement{Verdict::kNotTried, "is outside the arch tier, and strict mode is on",
                     fmt::format("Install a variant for {}, or turn strict mode off.",
                                 report.target.short_text())};
  }
  if (candidate.judgement.verdict != Verdict::kNotTried) return candidate.judgement;
  if (candidate.tier != Tier::kSource) return std::nullopt;
  if (!request.jit) {
    return Judgement{Verdict::kDisabled, "is source, and compiling is switched off",
                     "Install a built variant, or allow compiling (ARCHLOAD_JIT)."};
  }
  if (request.precise && folder_implies_fast_math(candidate.variant)) return fast_math_refused();
  return std::nullopt;
}

Judgement inspect_compiled(const Candidate& candidate, const Demands& demands) {
  const LibraryFacts facts = read_library(candidate.path);
  Judgement judgement = judge(facts, candidate, demands);
  if (!judgement.ok()) return judgement;
  DependencyRules rules{demands.request.site_packages, demands.request.provided};
  if (demands.target.gpu) rules.provided.emplace_back(kDriverSoname);
  return diagnose(resolve_dependencies(candidate.path, facts.linkage, rules)).value_or(judgement);
}

}  // namespace

Report select(const Request& request, const Target& target, const Trial& trial) {
  Report report{.plugin = request.name,
                .target = target,
                .forced_variant = target.gpu ? request.variant : ""};
  if (request.disabled) {
    report.obstacle = "switched off by ARCHLOAD_DISABLE. Take its name out of that variable.";
    report.obstacle_status = ARCHLOAD_UNUSABLE;
  }
  report.searched = search(request, target, [&](Candidate candidate) {
    const std::optional<Judgement> early = ruled_out(candidate, report, request);
    candidate.judgement = early ? *early : trial(candidate);
    log_debug("{} for {}: {}: {} {}", request.name, target.short_text(),
              verdict_name(candidate.judgement.verdict), printable(candidate.path),
              printable(candidate.judgement.detail));
    report.candidates.push_back(std::move(candidate));
    return !report.candidates.back().judgement.ok();
  });
  if (report.candidates.empty()) report.near_miss = find_near_miss(request);
  return report;
}

void add_untried(const Request& request, Report& report) {
  if (report.chosen() == nullptr) return;
  Strings judged;
  for (const Candidate& candidate : report.candidates) judged.push_back(candidate.path);
  report.searched = search(request, report.target, [&](Candidate candidate) {
    candidate.judgement = {};
    if (!contains(judged, candidate.path)) report.candidates.push_back(std::move(candidate));
    return true;
  });
}

Report predict(const Demands& demands) {
  return select(demands.request, demands.target, [&](const Candidate& candidate) {
    return candidate.tier == Tier::kSource
               ? judge_source(demands.request, candidate, demands.target)
               : inspect_compiled(candidate, demands);
  });
}

}  // namespace archload::host
