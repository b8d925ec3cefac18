#include "slim/wheel.hpp"

#include "os/output_file.hpp"

namespace archload::host::slim {

SlimmedWheel stage_slimmed(const Job& job, const WheelFile& wheel, WheelFiles added,
                           Staging& staging, Notes& notes) {
  std::vector<Decision> decisions = decide(job, wheel.libraries, wheel.pinned_folders, notes);
  WheelFiles files = std::move(added);
  std::set<std::string> dropped;
  for (auto& [library, action] : decisions) {
    const std::string& name = wheel.entry_of(*library).name;
    if (action == Action::kDropped) dropped.insert(name);
    if (action == Action::kDropped && !is_loose(library->kind))
      dropped.insert(os::parent_path(name) + "/");
    if (action != Action::kSlimmed) continue;
    if (const std::optional<std::string> path = stage_library(job, *library, staging, notes)) {
      files[name] = *path;
    } else {
      action = Action::kUnchanged;
    }
  }
  SlimmedWheel slimmed{wheel.write_changed(files, dropped), {}};
  for (const auto& [name, path] : files) os::remove_all(path);
  for (const auto& [library, action] : decisions) {
    if (action == Action::kUnchanged && !library->has_device_code()) continue;
    const audit::ZipEntry& entry = wheel.entry_of(*library);
    slimmed.files.push_back(
        {library->shown, action, entry.compressed_size, slimmed.staged.entry_sizes[entry.name]});
  }
  return slimmed;
}

Outcome slim_wheel(const Job& job) {
  Staging staging(job.options.dry_run ? audit::folder_for_unpacking()
                                      : os::parent_path(job.destination));
  WheelFile wheel(job, staging);
  Notes notes;
  const auto [staged, files] = stage_slimmed(job, wheel, {}, staging, notes);
  Outcome outcome{
      .before = wheel.size(), .after = staged.size, .files = files, .notes = wheel.notes};
  notes.append_to(outcome.notes);
  if (job.options.dry_run) return outcome;
  wheel.close();
  os::flush_to_disk(staged.path);
  publish(job, staged.path);
  return outcome;
}

}  // namespace archload::host::slim
