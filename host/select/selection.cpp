#include "select/selection.hpp"

#include "cuda/catalog.hpp"
#include "diagnose/diagnosis.hpp"
#include "os/files.hpp"
#include "os/log.hpp"
#include "select/examine.hpp"
#include "select/near_miss.hpp"
#include "select/op_choice.hpp"
#include "select/search.hpp"
#include "select/source_text.hpp"

namespace archload::host {
namespace {

std::optional<Judgement> ruled_out(const Candidate& candidate, const Report& report,
                                   const Request& request) {
  if (request.disabled) return Judgement{Verdict::kDisabled, "is switched off by ARCHLOAD_DISABLE"};
  // A forced variant and a list of sources are already as exact as a choice can be.
  const bool named = !report.forced_variant.empty() || !request.sources.files.empty();
  if (request.strict && candidate.tier != Tier::kArch && !named) {
    const char* what = candidate.tier == Tier::kSource ? "source" : "outside the arch tier";
    return Judgement{Verdict::kNotTried, fmt::format("is {}, and strict mode is on", what),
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

struct Trial {
  Judgement judgement;
  std::optional<Manifest> manifest;  // unknown for source that is not built
};

// `earlier` is given for a candidate that comes after the chosen one.
Trial try_one(const Candidate& candidate, const Request& request, Kind& kind, const System& system,
              std::span<const Target> targets, Mode mode, const OpChoice* earlier = nullptr) {
  const Demands demands{request, targets[0], system.switches(), system.format()};
  if (std::optional<Judgement> settled = kind.judge_unread(candidate, demands))
    return {*settled, {}};
  std::optional<Manifest> manifest;
  const auto try_library = [&](const std::string& path) {
    // As a rescue, fast math would be refused.
    const Candidate file{path, candidate.variant,
                         mode == Mode::kLoadAll ? Tier::kArch : candidate.tier};
    Facts facts = examine(path, system);
    Judgement judgement = judge_for_all(facts, file, request, kind, system, targets);
    if (!judgement.ok()) return judgement;
    manifest = facts.manifest;
    if (earlier != nullptr) {
      if (earlier->wanted_from(*manifest).empty())
        return Judgement{Verdict::kNotTried, "adds no op"};
      if (std::optional<Judgement> conflict = earlier->conflict_with(*manifest)) return *conflict;
    }
    if (mode != Mode::kPredict)
      return kind.load(path, std::move(facts), demands).value_or(judgement);
    Strings provided = kind.provided();
    if (demands.target.gpu) provided.emplace_back(kDriverSoname);
    return diagnose(system.dependencies_of(path, facts.linkage, provided)).value_or(judgement);
  };
  Judgement judgement = candidate.tier == Tier::kSource
                            ? kind.try_source(candidate, demands, mode, try_library)
                            : try_library(candidate.path);
  return {std::move(judgement), std::move(manifest)};
}

class Walk {
 public:
  Walk(const Request& request, Kind& kind, const System& system, std::span<const Target> targets,
       Mode mode)
      : request_(request),
        kind_(kind),
        system_(system),
        targets_(targets),
        mode_(mode),
        ops_(targets[0].gpu.has_value()),
        report_{.plugin = request.name,
                .target = targets[0],
                .forced_variant = targets[0].gpu ? request.variant : "",
                .notes = notes_on(request)} {}

  Report run() && {
    if (request_.disabled) {
      report_.obstacle = "switched off by ARCHLOAD_DISABLE. Take its name out of that variable.";
      report_.obstacle_status = ARCHLOAD_UNUSABLE;
    }
    choose();
    if (report_.candidates.empty()) report_.near_miss = find_near_miss(request_);
    if (chosen_version_ && mode_ != Mode::kLoadAll) complete();
    return std::move(report_);
  }

 private:
  void choose() {
    report_.searched = search(request_, kind_, system_, targets_[0], [&](Candidate candidate) {
      const Candidate* winner = report_.chosen();
      if (winner != nullptr && winner->tier != Tier::kSource && candidate.tier == Tier::kSource) {
        return false;
      }
      return !judge_and_list(std::move(candidate), nullptr) || mode_ == Mode::kLoadAll;
    });
  }

  // Only the chosen one must have the required ops. A copy on the system's path is some other
  // installation, so it adds nothing to this one.
  void complete() {
    request_.required_ops.clear();
    const auto consider = [&](Candidate candidate) {
      const bool is_judged =
          std::ranges::count(report_.candidates, candidate.path, &Candidate::path) != 0;
      if (!is_judged && may_add_ops(candidate)) judge_and_list(std::move(candidate), &ops_);
      return true;
    };
    search(request_, kind_, system_, targets_[0], consider, Reach::kRootsOnly);
  }

  // Notes which they would be.
  bool may_add_ops(Candidate& candidate) const {
    if (candidate.tier == Tier::kSource) {
      if (!lies_beside_a_compiled_file_in_use(candidate))
        candidate.ops = ops_.wanted_from_source(candidate.path);
      return !candidate.ops.empty();
    }
    const LibraryFacts facts = system_.read(candidate.path, Depth::kEverything);
    const std::optional<Manifest>& manifest = facts.manifest;
    if (facts.defect || !facts.manifest_problem.empty() ||
        (manifest && !manifest->abi_is_served())) {
      return candidate.tier != Tier::kRescue;  // nothing says that it would not
    }
    if (manifest && manifest->name == request_.name) candidate.ops = ops_.wanted_from(*manifest);
    return !candidate.ops.empty();
  }

  // Then it is that file's source, and would lack the same ops and decline the same calls.
  bool lies_beside_a_compiled_file_in_use(const Candidate& source) const {
    return std::ranges::any_of(report_.in_use(), [&](const Candidate* used) {
      return used->tier != Tier::kSource &&
             os::parent_path(used->path) == os::parent_path(source.path);
    });
  }

  // Whether it serves.
  bool judge_and_list(Candidate candidate, const OpChoice* earlier) {
    const std::optional<Judgement> early = ruled_out(candidate, report_, request_);
    const Trial trial =
        early ? Trial{*early, {}}
              : try_one(candidate, request_, kind_, system_, targets_, mode_, earlier);
    candidate.judgement = trial.judgement;
    if (trial.manifest && kind_.has_ops() && (trial.judgement.ok() || earlier != nullptr)) {
      candidate.ops = ops_.wanted_from(*trial.manifest);
      if (trial.judgement.ok()) take_ops(candidate, *trial.manifest, earlier != nullptr);
    }
    log_debug("{} for {}: {}: {} {}", request_.name, targets_[0].short_text(),
              verdict_name(trial.judgement.verdict), printable(candidate.path),
              printable(trial.judgement.detail));
    report_.candidates.push_back(std::move(candidate));
    return trial.judgement.ok();
  }

  void take_ops(const Candidate& candidate, const Manifest& manifest, bool follows_chosen) {
    ops_.add(manifest);
    if (!follows_chosen) chosen_version_ = manifest.version;
    if (manifest.version == chosen_version_) return;
    report_.notes.push_back(fmt::format(
        "{} is version {}, and serves {} beside {}, which is version {}. Install every variant "
        "from the same release.",
        candidate.path, manifest.version.substr(0, 200), join(candidate.ops, ", "),
        report_.chosen()->path, chosen_version_->substr(0, 200)));
  }

  Request request_;
  Kind& kind_;
  const System& system_;
  std::span<const Target> targets_;
  Mode mode_;
  OpChoice ops_;
  std::optional<std::string> chosen_version_;  // set once a plugin's ops are known
  Report report_;
};

}  // namespace

Judgement try_candidate(const Candidate& candidate, const Request& request, Kind& kind,
                        const System& system, std::span<const Target> targets, Mode mode) {
  return try_one(candidate, request, kind, system, targets, mode).judgement;
}

Report select(const Request& request, Kind& kind, const System& system,
              std::span<const Target> targets, Mode mode) {
  return Walk(request, kind, system, targets, mode).run();
}

void add_untried(const Request& request, const Kind& kind, const System& system, Report& report) {
  if (report.chosen() == nullptr) return;
  std::vector<Candidate>& listed = report.candidates;
  ptrdiff_t place = report.chosen() - listed.data() + 1;
  report.searched = search(request, kind, system, report.target, [&](Candidate candidate) {
    const auto judged = std::ranges::find(listed, candidate.path, &Candidate::path);
    if (judged != listed.end()) {
      place = std::max(place, judged - listed.begin() + 1);
    } else {
      candidate.judgement = {};
      listed.insert(listed.begin() + place++, std::move(candidate));
    }
    return true;
  });
}

}  // namespace archload::host
