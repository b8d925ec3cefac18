#include "slim/job.hpp"

#include <algorithm>

#include "audit/wording.hpp"
#include "base/error.hpp"
#include "cuda/coverage.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"
#include "os/process.hpp"
#include "slim/rewrite.hpp"
#include "slim/variant_folders.hpp"

namespace archload::host::slim {
namespace {

using audit::Library;

constexpr std::string_view kStagingPrefix = ".archload-slim+";

std::string staging_prefix_in(const std::string& parent) {
  for (const std::string& name : os::list_folder(parent)) {
    if (Staging::is_named_as_one(name) && os::has_ended(split(name, "+")[1])) {
      os::remove_all(os::join_path(parent, name));
    }
  }
  return os::join_path(parent, fmt::format("{}{}+", kStagingPrefix, os::process_tag()));
}

// A linker script or a macOS library is not slimming's business, but a broken library is a fault.
bool is_broken(const LibraryFacts& facts) {
  return facts.flaw && facts.flaw != Flaw::kOtherFormat && facts.flaw != Flaw::kLfsPointer;
}

void note_unserved_gpus(const Job& job, const std::vector<Decision>& decisions, Strings& notes) {
  for (const Version gpu : job.gpus) {
    Strings unserving;
    bool served = false;
    for (const auto& [library, action, plan] : decisions) {
      if (action == Action::kDropped || !library->facts.code.complete) continue;
      const Coverage coverage = coverage_of(library->facts.code, gpu);
      served = served || coverage != Coverage::kNone;
      if (coverage == Coverage::kNone) unserving.push_back(library->shown);
    }
    if (unserving.empty()) continue;
    const std::string name = Arch{gpu}.folder();
    if (!served && job.options.in_place) {
      job.refuse(
          fmt::format("it has no code for {}, and slimming in place cannot be undone. "
                      "Check --gpu, or use --output",
                      name));
    }
    notes.push_back(
        fmt::format("There was no code for {} in {}.", name, audit::some_of(unserving)));
  }
}

}  // namespace

void Job::refuse(const std::string& why) const {
  fail(ARCHLOAD_UNUSABLE, "{} cannot be slimmed: {}.", printable(options.path), printable(why));
}

Staging::Staging(const std::string& parent) : folder_(staging_prefix_in(parent)) {}

std::string Staging::new_path() {
  return os::join_path(folder_.path(), std::to_string(++paths_given_));
}

bool Staging::is_named_as_one(const std::string& name) { return name.starts_with(kStagingPrefix); }

std::vector<Decision> decide(const Job& job, const std::vector<Library>& libraries,
                             std::set<std::string> pinned_folders, Strings& notes) {
  const auto is_excluded = [&](const Library& library) {
    return audit::is_excluded(library.shown, job.options.excluded);
  };
  for (const std::string& glob : job.options.excluded) {
    // A slip here would slim, perhaps for good, the very file that was to be spared.
    if (std::none_of(libraries.begin(), libraries.end(), [&](const Library& library) {
          return audit::is_excluded(library.shown, {glob});
        })) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "--exclude {} matches no library in {}.", in_quotes(glob),
           printable(job.options.path));
    }
  }
  for (const Library& library : libraries) {
    if (is_excluded(library)) {
      pinned_folders.insert(os::parent_path(library.shown));
    } else if (is_broken(library.facts)) {
      job.refuse(fmt::format("{} {}. Replace it, or pass it by with --exclude", library.shown,
                             library.facts.defect->detail));
    }
  }
  const std::set<std::string> unused = unused_variant_folders(libraries, pinned_folders, job.gpus);

  std::vector<Decision> decisions;
  std::map<std::string, Strings> caveats;
  for (const Library& library : libraries) {
    Decision& decision = decisions.emplace_back(Decision{&library, Action::kUnchanged, {}});
    if (unused.contains(os::parent_path(library.shown))) {
      decision.action = Action::kDropped;
    } else if (!is_excluded(library)) {
      decision.plan = plan_library(library.facts, library.further_containers, job.gpus);
      if (!decision.plan.cuts.empty()) decision.action = Action::kSlimmed;
      if (!decision.plan.caveat.empty()) caveats[decision.plan.caveat].push_back(library.shown);
    }
  }
  for (const auto& [caveat, names] : caveats) {
    notes.push_back(
        fmt::format("Left as it is, where a file {}: {}.", caveat, audit::some_of(names)));
  }
  note_unserved_gpus(job, decisions, notes);
  return decisions;
}

bool is_worth_listing(const Decision& decision) {
  return decision.action != Action::kUnchanged || decision.library->has_device_code();
}

void stage_library(const Job& job, const Decision& decision, const std::string& path) {
  const Library& library = *decision.library;
  try {
    const FileBytes original(library.path);
    const std::string step = "Slimming " + library.shown;
    os::OutputFile file(path);
    uint64_t written = 0;
    write_slimmed(original, decision.plan, [&](std::string_view chunk) {
      file.append(chunk);
      written += chunk.size();
      job.monitor(step, static_cast<double>(written) / static_cast<double>(original.size()));
    });
    file.finish();
    check_slimmed(original, FileBytes(path), job.gpus);
  } catch (const FailedCheck& error) {
    job.refuse(fmt::format("the slimmed {} failed its check, as {}. Pass it by with --exclude",
                           library.shown, error.what()));
  } catch (const BadFile&) {
    job.refuse(library.shown + " changed while it was being read");
  } catch (const os::UnreadableFile& error) {
    job.refuse(library.shown + " " + error.what());
  }
}

void publish(const Job& job, const std::string& staged) {
  job.monitor("Publishing", 0);
  if (!job.options.in_place && os::kind_of_entry(job.destination) != os::EntryKind::kNone &&
      !os::is_folder(job.destination)) {
    job.refuse("something else has made " + job.destination + " meanwhile");
  }
  os::replace_file(staged, job.destination);
}

}  // namespace archload::host::slim
