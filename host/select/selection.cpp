#include "select/selection.hpp"

#include "cuda/catalog.hpp"
#include "diagnose/diagnosis.hpp"
#include "os/files.hpp"
#include "os/log.hpp"
#include "select/examine.hpp"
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

// The first target's judgement, unless only another's is a refusal.
Judgement judge_for_all(const Facts& facts, const Candidate& candidate, const Request& request,
                        const Kind& kind, const System& system, std::span<const Target> targets) {
  if (std::optional<Judgement> unsound = check_file(facts, system.machine_for(facts))) {
    return *unsound;
  }
  Judgement first;
  for (const Target& target : targets) {
    Judgement judgement =
        kind.admit(facts, candidate, {request, target, system.switches(), system.format()});
    if (judgement.verdict == Verdict::kNoImage && !facts.code_from.empty()) {
      judgement.detail += ", in " + join(facts.code_from, " and ");
    }
    if (!judgement.ok()) return judgement;
    if (!first.ok()) first = std::move(judgement);
  }
  return first;
}

Strings notes_on(const Request& request) {
  Strings notes = request.notes;
  for (const std::string& root : request.override_roots) {
    if (os::is_folder(root)) continue;
    notes.push_back(fmt::format("ARCHLOAD_PATH holds {}, which {}.", root,
                                os::is_file(root) ? "is a file, not a folder" : "does not exist"));
  }
  return notes;
}

}  // namespace

Judgement try_candidate(const Candidate& candidate, const Request& request, Kind& kind,
                        const System& system, std::span<const Target> targets, Mode mode) {
  const Demands demands{request, targets[0], system.switches(), system.format()};
  if (std::optional<Judgement> settled = kind.judge_unread(candidate, demands)) return *settled;
  const auto try_library = [&](const std::string& path) {
    // As a rescue, fast math would be refused.
    const Candidate file{path, candidate.variant,
                         mode == Mode::kLoadAll ? Tier::kArch : candidate.tier};
    Facts facts = examine(path, system);
    Judgement judgement = judge_for_all(facts, file, request, kind, system, targets);
    if (!judgement.ok()) return judgement;
    if (mode != Mode::kPredict)
      return kind.load(path, std::move(facts), demands).value_or(judgement);
    Strings provided = kind.provided();
    if (demands.target.gpu) provided.emplace_back(kDriverSoname);
    return diagnose(system.dependencies_of(path, facts.linkage, provided)).value_or(judgement);
  };
  return candidate.tier == Tier::kSource ? kind.try_source(candidate, demands, mode, try_library)
                                         : try_library(candidate.path);
}

Report select(const Request& request, Kind& kind, const System& system,
              std::span<const Target> targets, Mode mode) {
  const Target& target = targets[0];
  Report report{.plugin = request.name,
                .target = target,
                .forced_variant = target.gpu ? request.variant : "",
                .notes = notes_on(request)};
  if (request.disabled) {
    report.obstacle = "switched off by ARCHLOAD_DISABLE. Take its name out of that variable.";
    report.obstacle_status = ARCHLOAD_UNUSABLE;
  }
  report.searched = search(request, kind, system, target, [&](Candidate candidate) {
    const Candidate* winner = report.chosen();
    if (winner != nullptr && winner->tier != Tier::kSource && candidate.tier == Tier::kSource) {
      return false;
    }
    const std::optional<Judgement> early = ruled_out(candidate, report, request);
    candidate.judgement =
        early ? *early : try_candidate(candidate, request, kind, system, targets, mode);
    log_debug("{} for {}: {}: {} {}", request.name, target.short_text(),
              verdict_name(candidate.judgement.verdict), printable(candidate.path),
              printable(candidate.judgement.detail));
    report.candidates.push_back(std::move(candidate));
    return mode == Mode::kLoadAll || !report.candidates.back().judgement.ok();
  });
  if (report.candidates.empty()) report.near_miss = find_near_miss(request);
  return report;
}

void add_untried(const Request& request, const Kind& kind, const System& system, Report& report) {
  if (report.chosen() == nullptr) return;
  Strings judged;
  for (const Candidate& candidate : report.candidates) judged.push_back(candidate.path);
  report.searched = search(request, kind, system, report.target, [&](Candidate candidate) {
    candidate.judgement = {};
    if (!contains(judged, candidate.path)) report.candidates.push_back(std::move(candidate));
    return true;
  });
}

}  // namespace archload::host
