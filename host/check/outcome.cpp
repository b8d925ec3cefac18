#include "check/outcome.hpp"

#include <fmt/core.h>

#include "audit/choice.hpp"
#include "audit/nvidia.hpp"
#include "cuda/catalog.hpp"
#include "cuda/least_driver.hpp"
#include "os/files.hpp"
#include "select/judge.hpp"

namespace archload::host::checking {
namespace {

std::string remedy_for_lacking_code(const audit::Library& file, const Target& target) {
  const std::string gpu = target.short_text();
  if (is_loose(file.kind)) {
    return fmt::format("If nothing uses it on {}, leave it out with --exclude.", gpu);
  }
  const int cuda = least_driver_for_runtime(file.facts).major;
  if (*target.gpu < audit::oldest_gpu_of(cuda)) {
    return fmt::format("Install a build for CUDA {} or older that has {}.", cuda - 1, gpu);
  }
  const bool is_too_new = std::ranges::all_of(
      group_images(file.code()),
      [&](const ImageGroup& group) { return group.arch.capability < *target.gpu; });
  if (!is_too_new) return fmt::format("Install a build that has {}.", gpu);
  return fmt::format("Install a build that has {}, which takes CUDA {} or later.", gpu,
                     least_driver_for_gpu(*target.gpu).text());
}

// Frameworks link these for one feature of newer GPUs, and run without it on the others.
bool is_for_some_gpus_by_design(const audit::Library& file, const Target& target) {
  const std::string name = short_name_of(original_soname(os::file_name(file.path)));
  return (name == "cusparseLt" || name == "nvshmem_host") &&
         *target.gpu >= audit::oldest_gpu_of(least_driver_for_runtime(file.facts).major);
}

Outcome by_coverage(const audit::Library& file, Coverage coverage, const Machine& machine) {
  const Target& target = machine.target;
  const std::string gpu = target.short_text();
  const audit::Units units = audit::count_units(file.code(), target, machine.switches);
  switch (coverage) {
    case Coverage::kSass:
      return {Fate::kRuns, &file};
    case Coverage::kPtx:
      return {Fate::kCompiles, &file,
              fmt::format("serves {} with PTX, which the driver must compile", gpu),
              fmt::format("A build that has SASS for {} starts sooner.", gpu)};
    case Coverage::kPartial:
      return {
          Fate::kPartly, &file,
          fmt::format("has code for {} in {} of {}", gpu, units.served,
                      count_text(units.total, "part")),
          "That is often by design; `archload audit --kernels` names the kernels that it lacks."};
    case Coverage::kUnknown:
      return {
          Fate::kPartly, &file,
          fmt::format("holds {}, which may or may not serve {}", describe_images(file.code()), gpu),
          "Only running it can tell."};
    case Coverage::kNone:
      break;
  }
  const std::string settings = join(
      split_list(machine.switches.against_sass + " " + machine.switches.against_ptx, " "), " and ");
  return {Fate::kCannotRun, &file,
          fmt::format("has code for {} that {} makes the driver ignore", gpu, settings),
          "Unset that."};
}

// A package is first its own kernels, then NVIDIA's that it bundles, and last what it picks by GPU
// from embedded and loose code.
int importance_of(const Outcome& outcome) {
  const audit::Library& file = *outcome.file;
  if (!file.is_linked() || std::ranges::none_of(file.facts.code.containers, &Container::counts)) {
    return 0;
  }
  return file.is_nvidias() ? 1 : 2;
}

bool is_broken(const Outcome& outcome) {
  const LibraryFacts& facts = outcome.file->facts;
  return outcome.lacks_pack ||
         (outcome.file->is_linked() && (facts.defect || facts.damage_from_editing()));
}

}  // namespace

Outcome judge_file(const audit::Library& file, bool is_nvidias, const Machine& machine,
                   const std::optional<Judgement>& fault) {
  const Target& target = machine.target;
  if (const auto damage =
          file.facts.defect ? file.facts.defect : file.facts.damage_from_editing()) {
    return {Fate::kCannotRun, &file, damage->detail,
            file.facts.flaw == Flaw::kUnreadable ? damage->remedy : "Reinstall the package."};
  }
  if (const auto lack = file.packs ? file.packs->lack_for(*target.gpu) : std::nullopt) {
    const bool runs_anyway =
        coverage_of(file.code(), *target.gpu, target.driver) != Coverage::kNone;
    return {
        runs_anyway ? Fate::kPartly : Fate::kCannotRun, &file, lack->detail, lack->remedy, 0, true};
  }
  const std::optional<Judgement> refusal =
      is_nvidias ? audit::judge_nvidia_library(file, target)
                 : check_gpu_code(file.facts, file.code(), file.path, target);
  if (refusal && refusal->verdict == Verdict::kNoImage) {
    if (is_for_some_gpus_by_design(file, target)) {
      return {Fate::kPartly, &file, refusal->detail, "Only the feature that uses it is lost."};
    }
    return {Fate::kCannotRun, &file, refusal->detail, remedy_for_lacking_code(file, target)};
  }
  if (const std::optional<Judgement>& why = refusal ? refusal : fault) {
    return {Fate::kCannotRun, &file, why->detail, why->remedy};
  }
  return by_coverage(file,
                     is_nvidias
                         ? audit::best_coverage(file, target, machine.switches)
                         : coverage_of(file.code(), *target.gpu, target.driver, machine.switches),
                     machine);
}

Outcome judge_package(std::vector<Outcome> modules) {
  const int most_important = importance_of(std::ranges::max(modules, {}, importance_of));
  const auto is_main = [&](const Outcome& one) { return importance_of(one) == most_important; };
  // A helper's PTX is compiled too quickly to matter.
  std::erase_if(modules,
                [&](const Outcome& one) { return one.fate == Fate::kCompiles && !is_main(one); });
  Outcome worst = std::ranges::max(modules, {}, [](const Outcome& one) {
    return std::tuple(one.fate, is_broken(one), importance_of(one), one.file->bytes);
  });
  worst.more_files =
      static_cast<size_t>(std::ranges::count(modules, worst.fate, &Outcome::fate)) - 1;
  const auto is_useless = [&](const Outcome& one) {
    // A helper that runs is of no use if the larger library that needs it does not.
    return one.fate == Fate::kCannotRun || !is_main(one) ||
           std::ranges::any_of(modules, [&](const Outcome& user) {
             return user.fate == Fate::kCannotRun && user.file->bytes > one.file->bytes &&
                    contains(user.file->facts.linkage.needed, os::file_name(one.file->path));
           });
  };
  const bool something_runs = !std::ranges::all_of(modules, is_useless);
  if (worst.fate == Fate::kCannotRun && something_runs && !is_broken(worst)) {
    worst.fate = Fate::kPartly;
  }
  return worst;
}

}  // namespace archload::host::checking
