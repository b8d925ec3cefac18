#include "slim/job.hpp"

#include <algorithm>

#include "audit/library_names.hpp"
#include "audit/loose_files.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "cuda/coverage.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"
#include "slim/variant_folders.hpp"

namespace archload::host::slim {
namespace {

using audit::Library;

// A linker script or a macOS library is not slimming's business, but a broken library is a fault.
bool is_broken(const LibraryFacts& facts) {
  return facts.flaw && facts.flaw != Flaw::kOtherFormat && facts.flaw != Flaw::kLfsPointer;
}

bool serves(const Library& library, Version gpu) {
  return coverage_of(library.facts.code, gpu) != Coverage::kNone;
}

bool would_be_emptied(const Library& library, const Gpus& gpus) {
  return std::ranges::none_of(gpus, [&](Version gpu) { return serves(library, gpu); }) &&
         std::ranges::any_of(library.facts.code.containers, [](const Container& container) {
           return !container.link_stub && !container.images.empty();
         });
}

void require_consent_to_empty(const Job& job, const std::vector<Decision>& decisions) {
  Strings emptied;
  for (const auto& [library, action] : decisions) {
    if (action == Action::kSlimmed && would_be_emptied(*library, job.gpus) &&
        !audit::is_excluded(library->shown, job.options.may_be_emptied)) {
      emptied.push_back(library->shown);
    }
  }
  // The cubins of a folder are one package's choice for several GPUs, as a library's images are.
  std::vector<Library> cubins;
  std::set<std::string> going_unasked;
  for (const auto& [library, action] : decisions) {
    if (!is_loose(library->kind)) continue;
    cubins.push_back(*library);
    if (action == Action::kDropped &&
        !audit::is_excluded(library->shown, job.options.may_be_emptied)) {
      going_unasked.insert(library->shown);
    }
  }
  audit::gather_loose_files(cubins);
  for (const Library& folder : cubins) {
    const auto goes = [&](const audit::LooseFile& file) {
      return going_unasked.contains(file.shown);
    };
    if (would_be_emptied(folder, job.gpus) && std::ranges::any_of(folder.loose_files, goes)) {
      emptied.push_back(folder.shown);
    }
  }
  if (emptied.empty()) return;
  job.refuse(fmt::format(
      "there is no code for {} in {}, so none would be left there. Check --gpu. To keep such a "
      "file whole, name it with --exclude, and to empty it, with --allow-empty",
      join(gpu_names(job.gpus), " or "), audit::some_of(emptied)));
}

void note_unserved_gpus(const Job& job, const std::vector<Decision>& decisions, Notes& notes) {
  for (const Version gpu : job.gpus) {
    const std::string name = Arch{gpu}.folder();
    bool served = false;
    bool lacking = false;
    for (const auto& [library, action] : decisions) {
      if (!library->facts.code.complete) continue;
      if (action == Action::kDropped && library->kind != FileKind::kCubin) continue;
      if (serves(*library, gpu)) {
        served = true;
        continue;
      }
      lacking = lacking || !audit::is_excluded(library->shown, job.options.may_be_emptied);
      if (library->kind == FileKind::kCubin) continue;
      notes.add("There was no code for " + name + " in", library->shown);
    }
    if (lacking && !served && job.options.in_place) {
      job.refuse(
          fmt::format("it has no code for {}, and slimming in place cannot be undone. "
                      "Check --gpu, or use --output",
                      name));
    }
  }
}

}  // namespace

bool is_slimmable_name(const std::string& file_name) {
  const std::string lower = lowercase(file_name);
  return audit::is_library_file_name(file_name) || lower.ends_with(".cubin") ||
         lower.ends_with(".fatbin");
}

Library read_for_slimming(const std::string& path, const std::string& shown) {
  const std::string name = os::file_name(shown);
  Library file = Library::read(path, shown);
  if (audit::is_library_file_name(name) || file.facts.flaw == Flaw::kUnreadable) return file;
  Contents contents = read_contents(FileBytes(path), name, {});
  if (!is_loose(contents.kind)) return file;
  return {.path = path,
          .shown = shown,
          .bytes = file.bytes,
          .facts = std::move(contents.facts),
          .kind = contents.kind};
}

void require_sound(const Task& task, const std::vector<Library>& libraries,
                   const Strings& excluded) {
  Strings names;
  for (const Library& library : libraries) names.push_back(library.shown);
  // A slip here would change, perhaps for good, the very file that was to be spared.
  task.require_matches("--exclude", excluded, names);
  for (const Library& library : libraries) {
    if (!is_loose(library.kind) && is_broken(library.facts) &&
        !audit::is_excluded(library.shown, excluded)) {
      task.refuse(fmt::format("{} {}. Replace it, or pass it by with --exclude", library.shown,
                              library.facts.defect->detail));
    }
  }
}

std::vector<Decision> decide(const Job& job, const std::vector<Library>& libraries,
                             std::set<std::string> pinned_folders, Notes& notes) {
  require_sound(job, libraries, job.options.excluded);
  std::set<std::optional<os::FileIdentity>> excluded;  // a file is spared under all its names
  for (const Library& library : libraries) {
    if (!audit::is_excluded(library.shown, job.options.excluded)) continue;
    excluded.insert(os::identify(library.path));
    pinned_folders.insert(os::parent_path(library.shown));
  }
  const std::set<std::string> unused = unused_variant_folders(libraries, pinned_folders, job.gpus);

  std::vector<Decision> decisions;
  for (const Library& library : libraries) {
    Decision& decision = decisions.emplace_back(Decision{&library, Action::kUnchanged});
    if (unused.contains(os::parent_path(library.shown))) {
      decision.action = Action::kDropped;
    } else if (!excluded.contains(os::identify(library.path))) {
      const std::string reason = rewrite::reason_to_leave_whole(library.facts);
      if (!reason.empty()) notes.add("Left as it is, where a file " + reason, library.shown);
      if (!reason.empty() || library.facts.code.containers.empty()) continue;
      if (library.kind != FileKind::kCubin && library.kind != FileKind::kPtx) {
        decision.action = Action::kSlimmed;
      } else if (would_be_emptied(library, job.gpus) && !pinned_folders.contains(library.shown)) {
        decision.action = Action::kDropped;
      }
    }
  }
  // A labelled wheel goes only to GPUs that such a library never served.
  if (job.options.variants) return decisions;
  require_consent_to_empty(job, decisions);
  note_unserved_gpus(job, decisions, notes);
  return decisions;
}

std::optional<std::string> stage_library(const Job& job, const Library& library, Staging& staging,
                                         Notes& notes) {
  constexpr uint64_t kHolesWorthMaking = 1 << 20;
  const std::string images = staging.new_path();
  std::optional<std::string> path;
  job.on_library(library.shown, [&] {
    const FileBytes original(library.path);
    LibrarySlimmer slimmer(original, job.gpus,
                           job.options.best ? rewrite::Keep::kBest : rewrite::Keep::kAll);
    os::OutputFile file(images);
    slimmer.compress([&](std::string_view chunk) {
      file.append(chunk);
      job.monitor("Compressing " + library.shown, 0);
    });
    file.finish();

    const FileBytes compressed(images);
    const Slimmed slimmed = slimmer.result(compressed);
    for (const std::string& note : slimmed.notes) notes.add(note, library.shown);
    // An installer writes a slimmed library's zeros out, and writing it again makes them holes.
    const uint64_t holes = original.size() - os::stored_bytes(library.path);
    if (!slimmed.differs && slimmed.zeros < holes + kHolesWorthMaking) return;
    path = staging.new_path();
    job.write(slimmed.file, *path, "Slimming " + library.shown);
    slimmer.check(FileBytes(*path));
  });
  os::remove_all(images);
  return path;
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
