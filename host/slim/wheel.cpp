// Slimming a wheel.
#include <map>

#include "audit/library_names.hpp"
#include "audit/limits.hpp"
#include "audit/wording.hpp"
#include "audit/zip_archive.hpp"
#include "base/error.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"
#include "slim/job.hpp"
#include "slim/record.hpp"
#include "slim/rewrite.hpp"
#include "slim/zip_editor.hpp"

namespace archload::host::slim {
namespace {

using audit::ZipArchive;
using audit::ZipEntry;

constexpr const char* kDoing = "slimmed";

bool is_folder_entry(const ZipEntry& entry) { return entry.name.ends_with('/'); }

class WheelSlimmer {
 public:
  explicit WheelSlimmer(const Job& job)
      : job_(job),
        identity_(os::identify(job.input)),
        zip_(job.options.path, kDoing),
        record_(find_record()),
        staging_(job.options.dry_run ? audit::folder_for_unpacking()
                                     : os::parent_path(job.destination)) {}

  Outcome run() {
    read_entries();
    const std::vector<Decision> decisions = decide(job_, libraries_, pinned_, outcome_.notes);
    for (size_t index = 0; index < decisions.size(); ++index) {
      carry_out(decisions[index], *library_entries_[index]);
    }
    stage_record();

    const std::string result = staging_.new_path();
    write_archive(result);
    ZipArchive written(result, kDoing);
    check_archive(written);
    measure(decisions, written);
    if (job_.options.dry_run) return outcome_;

    if (os::identify(job_.input) != identity_) job_.refuse("it changed while it was being read");
    // Windows replaces no file that is open.
    zip_.close();
    written.close();
    os::flush_to_disk(result);
    os::copy_permissions(job_.input, result);
    publish(job_, result);
    return outcome_;
  }

 private:
  const ZipEntry& find_record() const {
    std::vector<const ZipEntry*> found;
    for (const ZipEntry& entry : zip_.entries()) {
      if (entry.name.ends_with(".dist-info/RECORD") && split(entry.name, "/").size() == 2) {
        found.push_back(&entry);
      }
    }
    if (found.size() != 1) {
      job_.refuse(fmt::format("a wheel has one *.dist-info/RECORD, and it has {}", found.size()));
    }
    if (found[0]->size > audit::limits::kRecordBytes) {
      job_.refuse("its RECORD is over the limit of " + human_bytes(audit::limits::kRecordBytes));
    }
    return *found[0];
  }

  // Reading an entry also checks its CRC.
  std::string digest_of(const ZipArchive& zip, const ZipEntry& entry, const std::string& step,
                        os::OutputFile* copy) const {
    Digest digest;
    uint64_t done = 0;
    zip.read(entry, [&](std::string_view chunk) {
      digest.add(chunk);
      if (copy != nullptr) copy->append(chunk);
      done += chunk.size();
      job_.monitor(step, static_cast<double>(done) / static_cast<double>(entry.size));
    });
    return digest.finish();
  }

  void read_entries() {
    audit::require_within_limits(zip_, zip_.entries());
    for (const ZipEntry& entry : zip_.entries()) {
      if (audit::leads_outside(entry.name)) job_.refuse(entry.name + " leads outside the wheel");
      if (digests_.contains(entry.name)) job_.refuse("it holds " + entry.name + " twice");
      if (is_folder_entry(entry)) continue;
      const std::string installed = audit::installed_path(entry.name);
      const std::string step = "Reading " + entry.name;
      const bool is_library =
          !entry.is_link && audit::is_library_file_name(os::file_name(installed));
      audit::add_mixed_folders(installed, is_library, pinned_);
      if (!is_library) {
        digests_[entry.name] = digest_of(zip_, entry, step, nullptr);
        continue;
      }
      // Under a number, so that no name in the archive becomes a path on disk.
      const std::string path = staging_.new_path();
      os::OutputFile file(path);
      digests_[entry.name] = digest_of(zip_, entry, step, &file);
      file.finish();
      libraries_.push_back(audit::Library::read(path, installed));
      library_entries_.push_back(&entry);
    }
    compare_with_record();
  }

  void compare_with_record() {
    std::string text;
    zip_.read(record_, [&](std::string_view chunk) { text += chunk; });
    std::map<std::string, std::string> listed;
    for (const RecordRow& row : parse_record(text)) listed[row.path] = row.digest;
    Strings wrong;
    for (const auto& [name, digest] : digests_) {
      const bool comparable = !listed.contains(name) || listed[name].starts_with("sha256=");
      if (comparable && listed[name] != digest && !name.starts_with(record_.name)) {
        wrong.push_back(name);
      }
    }
    if (wrong.empty()) return;
    outcome_.notes.push_back(fmt::format(
        "The input's RECORD was wrong about {}. The new one is right.", audit::some_of(wrong)));
  }

  void carry_out(const Decision& decision, const ZipEntry& entry) {
    if (decision.action == Action::kDropped) {
      dropped_.insert({entry.name, os::parent_path(entry.name) + "/"});
    } else if (decision.action == Action::kSlimmed) {
      const std::string& path = replaced_[entry.index] = staging_.new_path();
      stage_library(job_, decision, path);
      digests_[entry.name] = digest_of_file(path);
    }
    os::remove_all(decision.library->path);
  }

  void stage_record() {
    std::vector<RecordRow> rows;
    for (const ZipEntry& entry : zip_.entries()) {
      if (entry.name == record_.name + ".jws" || entry.name == record_.name + ".p7s") {
        dropped_.insert(entry.name);
        outcome_.notes.push_back(entry.name + " signed the old RECORD, and is left out.");
      }
      if (is_folder_entry(entry) || dropped_.contains(entry.name)) continue;
      rows.push_back({entry.name, &entry == &record_ ? "," : digests_[entry.name]});
    }
    const std::string& path = replaced_[record_.index] = staging_.new_path();
    os::write_new_file(path, record_text(rows), os::Access::kOwner);
    digests_[record_.name] = digest_of_file(path);
  }

  void write_archive(const std::string& path) const {
    os::OutputFile copy(path);
    copy_range(FileBytes(job_.input), 0, zip_.size(), [&](std::string_view chunk) {
      copy.append(chunk);
      job_.monitor("Compressing", 0);
    });
    copy.finish();
    try {
      ZipEditor editor(path);
      for (const auto& [index, file] : replaced_) editor.replace(index, file);
      for (const ZipEntry& entry : zip_.entries()) {
        if (dropped_.contains(entry.name)) editor.remove(entry.index);
      }
      editor.commit([&](double fraction) { job_.monitor("Compressing", fraction); });
    } catch (const ZipError& error) {
      job_.refuse(fmt::format("cannot write {}: {}", path, error.what()));
    }
  }

  void check_archive(const ZipArchive& written) {
    std::map<std::string, std::string> found;
    for (const ZipEntry& entry : written.entries()) {
      if (is_folder_entry(entry)) continue;
      found[entry.name] = digest_of(written, entry, "Checking " + entry.name, nullptr);
    }
    std::erase_if(digests_, [&](const auto& each) { return dropped_.contains(each.first); });
    if (found != digests_) job_.refuse("the new wheel did not read back as it was written");
  }

  void measure(const std::vector<Decision>& decisions, const ZipArchive& written) {
    std::map<std::string, uint64_t> sizes;
    for (const ZipEntry& entry : written.entries()) sizes[entry.name] = entry.compressed_size;
    for (size_t index = 0; index < decisions.size(); ++index) {
      const ZipEntry& entry = *library_entries_[index];
      if (!is_worth_listing(decisions[index])) continue;
      outcome_.files.push_back({decisions[index].library->shown, decisions[index].action,
                                entry.compressed_size, sizes[entry.name]});
    }
    outcome_.before = zip_.size();
    outcome_.after = written.size();
  }

  const Job& job_;
  const std::optional<os::FileIdentity> identity_;
  ZipArchive zip_;
  const ZipEntry& record_;
  Staging staging_;
  Outcome outcome_;
  std::vector<audit::Library> libraries_;
  std::vector<const ZipEntry*> library_entries_;  // one for each library
  std::set<std::string> pinned_;
  std::map<std::string, std::string> digests_;  // by an entry's name, as the result must have them
  std::map<uint64_t, std::string> replaced_;    // an entry's index, and its new content's path
  std::set<std::string> dropped_;
};

}  // namespace

Outcome slim_wheel(const Job& job) { return WheelSlimmer(job).run(); }

}  // namespace archload::host::slim
