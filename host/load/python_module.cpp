#include "load/python_module.hpp"

#include <map>
#include <utility>

#include "base/log.hpp"
#include "cuda/devices.hpp"
#include "load/native_library.hpp"
#include "os/files.hpp"
#include "os/loader.hpp"
#include "select/search.hpp"
#include "select/selection.hpp"

namespace archload::host {
namespace {

// One for each kind of GPU, with the one whose search order suits them all first: the oldest, but
// not 9.0, whose folder is for that GPU alone.
std::vector<Target> targets_of(archload_device device) {
  constexpr Ask kAsk = Ask::kWithoutInitIfCertain;
  std::map<std::pair<bool, std::optional<Version>>, Target> kinds;
  const auto add = [&](const Target& target) {
    kinds.try_emplace({target.gpu == Version{9, 0}, target.gpu}, target);
  };
  add(target_of(device, kAsk));
  const auto count =
      device.type == ARCHLOAD_DEVICE_ANY ? std::ssize(visible_gpus(kAsk).visible) : 0;
  for (int32_t index = 1; index < count; ++index) {
    add(target_of({ARCHLOAD_DEVICE_CUDA, index}, kAsk));
  }
  std::vector<Target> targets;
  targets.reserve(kinds.size());
  for (const auto& [rank, target] : kinds) targets.push_back(target);
  if (targets.size() > 1) {
    targets[0].note = "The visible GPUs differ, and one file must serve them all.";
  }
  return targets;
}

bool is_compiled(const std::string& path) { return path.ends_with(".so"); }

Judgement judge_python_source(const Candidate& candidate, const Request& request) {
  if (folder_implies_fast_math(candidate.variant) &&
      (request.precise || candidate.tier == Tier::kRescue)) {
    return fast_math_refused();
  }
  // What a normal import finds may lie in a zip file.
  if (candidate.path != request.normal_import && !os::is_file(candidate.path)) {
    return {Verdict::kUnreadable, "is not a regular file", "Reinstall the package."};
  }
  return {Verdict::kOk, "is Python source"};
}

Judgement judge_extension(const LibraryFacts& facts, const Candidate& candidate,
                          const Request& request, const std::vector<Target>& targets) {
  const std::string entry = "PyInit_" + request.name;
  if (facts.loadable_here()) {
    const std::vector<DynamicSymbol> symbols = read_dynamic_symbols(candidate.path);
    if (std::none_of(symbols.begin(), symbols.end(), [&](const DynamicSymbol& symbol) {
          return symbol.defined && symbol.name == entry;
        })) {
      return {Verdict::kNotAPlugin, "does not define " + entry,
              "Give the file the name of the Python module in it."};
    }
  }
  for (size_t index = 1; index < targets.size(); ++index) {
    Judgement other = judge(facts, candidate, {request, targets[index]});
    if (other.verdict != Verdict::kNoImage && other.verdict != Verdict::kDriverTooOld) continue;
    other.remedy += " Or name one device.";
    return other;
  }
  return judge(facts, candidate, {request, targets[0]});
}

// A refusal comes before any initialiser of the file has run, so the search can go on.
std::optional<Judgement> load(const std::string& path, const Linkage& linkage,
                              const Request& request) {
  const LoadResult result = load_library(path, linkage, request.site_packages);
  if (result.library) return std::nullopt;
  Judgement failure = result.failure;
  for (const std::string& soname : linkage.needed) {
    const auto matches = [&](const std::string& glob) { return os::matches_glob(glob, soname); };
    if (failure.verdict == Verdict::kMissingLibrary && !os::loaded_library_path(soname) &&
        std::any_of(request.provided.begin(), request.provided.end(), matches)) {
      failure.remedy = "Import torch first.";
    }
  }
  return failure;
}

// Python's suffix rules hide these, and they are the likeliest reason for finding nothing.
void add_builds_for_other_pythons(Request request, Report& report) {
  const Strings suffixes = std::exchange(request.python_suffixes, {});
  request.system_tier = false;
  request.normal_import.clear();
  search(request, report.target, [&](Candidate candidate) {
    const std::string suffix = os::file_name(candidate.path).substr(request.name.size());
    if (suffix.starts_with(".cpython-") && !contains(suffixes, suffix)) {
      candidate.judgement = {Verdict::kAbiMismatch,
                             "is for another Python: this one takes " + request.name + suffixes[0],
                             "Install the package's build for this Python."};
      report.candidates.push_back(std::move(candidate));
    }
    return true;
  });
}

}  // namespace

Report load_python_module(Request request, archload_device device, const std::string& imported) {
  make_foreign(request, {});
  request.sources = {};
  const std::vector<Target> targets = targets_of(device);
  Report report = select(request, targets[0], [&](const Candidate& candidate) -> Judgement {
    if (!imported.empty() && os::real_path(candidate.path) != os::real_path(imported)) {
      return {Verdict::kDisabled, "cannot be loaded, as this process has imported " + imported,
              "Give these options to the first import."};
    }
    if (!is_compiled(candidate.path)) return judge_python_source(candidate, request);
    const LibraryFacts facts = read_library(candidate.path);
    Judgement judgement = judge_extension(facts, candidate, request, targets);
    if (!judgement.ok() || !imported.empty()) return judgement;
    return load(candidate.path, facts.linkage, request).value_or(judgement);
  });
  if (!imported.empty()) return report;
  if (report.chosen() == nullptr) add_builds_for_other_pythons(request, report);
  const std::string warning = report.fallback_warning();
  if (!warning.empty()) log_warning("{}", warning);
  return report;
}

}  // namespace archload::host
