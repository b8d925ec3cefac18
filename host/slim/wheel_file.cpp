#include "slim/wheel_file.hpp"

#include "audit/library_names.hpp"
#include "audit/limits.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "os/output_file.hpp"
#include "slim/job.hpp"
#include "slim/record.hpp"
#include "slim/zip_editor.hpp"

namespace archload::host::slim {
namespace {

using audit::ZipArchive;
using audit::ZipEntry;

bool is_folder_entry(const ZipEntry& entry) { return entry.name.ends_with('/'); }

// `files` that are not among the `entries` are added.
void edit_archive(const Task& task, const std::string& path, const std::vector<ZipEntry>& entries,
                  WheelFiles files, const std::set<std::string>& dropped) {
  try {
    ZipEditor editor(path);
    for (const ZipEntry& entry : entries) {
      if (dropped.contains(entry.name)) editor.remove(entry.index);
      if (const auto file = files.extract(entry.name)) editor.replace(entry.index, file.mapped());
    }
    for (const auto& [name, file] : files) editor.add(name, file);
    editor.commit([&](double fraction) { task.monitor("Writing a wheel", fraction); });
  } catch (const ZipError& error) {
    task.refuse(fmt::format("cannot write {}: {}", path, error.what()));
  }
}

}  // namespace

WheelFile::WheelFile(const Task& task, Staging& staging)
    : task_(task),
      staging_(staging),
      identity_(os::identify(task.typed)),
      zip_(task.typed, task.doing) {
  dist_info = find_dist_info();
  read_entries();
  compare_with_record();
}

std::string WheelFile::find_dist_info() const {
  Strings found;
  for (const ZipEntry& entry : zip_.entries()) {
    const Strings parts = split(entry.name, "/");
    if (entry.name.ends_with(".dist-info/RECORD") && parts.size() == 2) found.push_back(parts[0]);
  }
  if (found.size() != 1) {
    task_.refuse(fmt::format("a wheel has one *.dist-info/RECORD, and it has {}", found.size()));
  }
  return found[0] + "/";
}

const ZipEntry& WheelFile::entry_of(const audit::Library& library) const {
  return *library_entries_[static_cast<size_t>(&library - libraries.data())];
}

std::string WheelFile::read_text(const std::string& name, uint64_t limit) const {
  const auto entry = std::ranges::find(zip_.entries(), name, &ZipEntry::name);
  if (entry == zip_.entries().end()) task_.refuse("it has no " + name);
  if (entry->size > limit) task_.refuse(name + " is over the limit of " + human_bytes(limit));
  std::string text;
  zip_.read(*entry, [&](std::string_view chunk) { text += chunk; });
  return text;
}

std::string WheelFile::text_of(const std::string& name) const {
  return read_text(name, audit::limits::kMetadataBytes);
}

Strings WheelFile::name_fields() const {
  const std::string name = os::file_name(task_.typed);
  Strings fields = split(name.substr(0, name.rfind('.')), "-");
  if (holds(dist_info + "variant.json"))
    task_.refuse("it is a labelled variant. Name the plain wheel");
  if (fields.size() != 5 && fields.size() != 6) {
    task_.refuse("its name is not a wheel's, as NAME-VERSION-PYTHON-ABI-PLATFORM.whl is");
  }
  return fields;
}

// Reading an entry also checks its CRC.
std::string WheelFile::digest_of(const ZipArchive& zip, const ZipEntry& entry,
                                 const std::string& step, const std::string& copy) const {
  std::optional<os::OutputFile> file;
  if (!copy.empty()) file.emplace(copy);
  Digest digest;
  uint64_t done = 0;
  zip.read(entry, [&](std::string_view chunk) {
    digest.add(chunk);
    if (file) file->append(chunk);
    done += chunk.size();
    task_.monitor(step, static_cast<double>(done) / static_cast<double>(entry.size));
  });
  if (file) file->finish();
  return digest.finish().in_record();
}

void WheelFile::read_entries() {
  audit::require_within_limits(zip_, zip_.entries());
  for (const ZipEntry& entry : zip_.entries()) {
    if (audit::leads_outside(entry.name)) task_.refuse(entry.name + " leads outside the wheel");
    if (digests_.contains(entry.name)) task_.refuse("it holds " + entry.name + " twice");
    if (is_folder_entry(entry)) continue;
    const std::string installed = audit::installed_path(entry.name);
    const bool is_library = !entry.is_link && audit::is_library_file_name(os::file_name(installed));
    audit::add_mixed_folders(installed, is_library, pinned_folders);
    // Under a number, so that no name in the archive becomes a path on disk.
    const bool is_wanted = !entry.is_link && is_slimmable_name(os::file_name(installed));
    const std::string path = is_wanted ? staging_.new_path() : "";
    digests_[entry.name] = digest_of(zip_, entry, "Reading " + entry.name, path);
    if (!is_wanted) continue;
    libraries.push_back(read_for_slimming(path, installed));
    library_entries_.push_back(&entry);
  }
}

bool WheelFile::signs_record(const std::string& name) const {
  return name == dist_info + "RECORD.jws" || name == dist_info + "RECORD.p7s";
}

void WheelFile::compare_with_record() {
  const std::string record = dist_info + "RECORD";
  Digests listed;
  for (const RecordRow& row : parse_record(read_text(record, audit::limits::kRecordBytes))) {
    listed[row.path] = row.digest;
  }
  Strings wrong;
  for (const auto& [name, digest] : digests_) {
    if (signs_record(name)) notes.push_back(name + " signed the old RECORD, and is left out.");
    const bool comparable = !listed.contains(name) || listed[name].starts_with("sha256=");
    if (comparable && listed[name] != digest && !name.starts_with(record)) wrong.push_back(name);
  }
  if (wrong.empty()) return;
  notes.push_back(fmt::format("The input's RECORD was wrong about {}. The new one is right.",
                              audit::some_of(wrong)));
}

void WheelFile::add_record(const std::string& name, WheelFiles& files, Digests& digests) const {
  for (const auto& [entry, path] : files) digests[entry] = hash_of(FileBytes(path)).in_record();
  digests[name] = ",";
  std::vector<RecordRow> rows;
  for (const auto& [entry, digest] : digests) rows.push_back({entry, digest});
  files[name] = staging_.new_file(record_text(rows));
  digests[name] = hash_of(FileBytes(files[name])).in_record();
}

StagedWheel WheelFile::read_back(const std::string& path, const Digests& expected) const {
  os::copy_permissions(task_.typed, path);
  const ZipArchive written(path, task_.doing);
  StagedWheel wheel{path, written.size()};
  Digests found;
  for (const ZipEntry& entry : written.entries()) {
    if (is_folder_entry(entry)) continue;
    found[entry.name] = digest_of(written, entry, "Checking " + entry.name);
    wheel.entry_sizes[entry.name] = entry.compressed_size;
  }
  if (found != expected) task_.refuse("a new wheel did not read back as it was written");
  return wheel;
}

StagedWheel WheelFile::write_changed(WheelFiles files, std::set<std::string> dropped) const {
  Digests digests;
  for (const auto& [name, digest] : digests_) {
    if (signs_record(name)) dropped.insert(name);
    if (!dropped.contains(name)) digests[name] = digest;
  }
  add_record(dist_info + "RECORD", files, digests);
  const std::string path = staging_.new_path();
  task_.write(FileBytes(task_.typed), path, "Writing a wheel");
  edit_archive(task_, path, zip_.entries(), std::move(files), dropped);
  return read_back(path, digests);
}

StagedWheel WheelFile::write_another(const std::string& own_dist_info, WheelFiles files) const {
  Digests digests;
  add_record(own_dist_info + "RECORD", files, digests);
  const std::string path = staging_.new_path();
  edit_archive(task_, path, {}, std::move(files), {});
  return read_back(path, digests);
}

void WheelFile::close() {
  if (os::identify(task_.typed) != identity_) task_.refuse("it changed while it was being read");
  zip_.close();
}

}  // namespace archload::host::slim
