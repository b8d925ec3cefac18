// Slimming a library or a folder, into a copy or in place.
#include "audit/limits.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "slim/record.hpp"
#include "slim/rewrite.hpp"
#include "slim/tree.hpp"

namespace archload::host::slim {
namespace {

class FileSlimmer {
 public:
  explicit FileSlimmer(const Job& job) : job_(job), tree_(job) {}

  Outcome run() {
    for (const TreeEntry& entry : tree_.entries) {
      if (entry.kind != os::EntryKind::kFile) continue;
      outcome_.before += os::stored_bytes(tree_.path_of(entry.name));
    }
    outcome_.after = outcome_.before;
    for (Decision& decision : decide(job_, tree_.libraries, tree_.pinned_folders, outcome_.notes)) {
      carry_out(decision);
    }
    if (!tree_.links_outside.empty()) {
      outcome_.notes.push_back(fmt::format("Links that lead outside were not followed: {}.",
                                           audit::some_of(tree_.links_outside)));
    }
    if (job_.options.dry_run) return outcome_;

    stage_records();
    if (job_.options.in_place) {
      replace_files();
    } else if (os::is_folder(job_.input)) {
      copy_folder();
    } else {
      const TreeEntry& only = tree_.entries[0];
      const std::string staged = stage_whole(only);
      require_unchanged();
      publish(job_, staged);
    }
    return outcome_;
  }

 private:
  void carry_out(Decision& decision) {
    constexpr uint64_t kGapsWorthRewriting = 1 << 20;
    const audit::Library& library = *decision.library;
    const uint64_t before = os::stored_bytes(library.path);
    const uint64_t zeros = decision.plan.removed_bytes + decision.plan.gap_bytes;
    uint64_t after = std::min(before, library.bytes - std::min(zeros, library.bytes));
    // An installer writes a slimmed library's zeros out, and writing it again makes them holes.
    if (before - after >= kGapsWorthRewriting) decision.action = Action::kSlimmed;

    if (decision.action == Action::kUnchanged) {
      after = before;
    } else if (decision.action == Action::kDropped) {
      after = 0;
      dropped_.insert({library.shown, os::parent_path(library.shown)});
    } else if (!job_.options.dry_run) {
      const std::string path = staging_for(library.shown).new_path();
      stage_library(job_, decision, path);
      adopt(library.shown, path);
      after = os::stored_bytes(path);
    }
    outcome_.after = outcome_.after - before + after;
    if (is_worth_listing(decision)) {
      outcome_.files.push_back({library.shown, decision.action, before, after});
    }
  }

  // A rename cannot cross file systems, and any folder of the input may be a mount.
  Staging& staging_for(const std::string& name) {
    const std::string parent =
        os::parent_path(job_.options.in_place ? tree_.path_of(name) : job_.destination);
    return stagings_.try_emplace(parent, parent).first->second;
  }

  void adopt(const std::string& name, const std::string& staged) {
    os::flush_to_disk(staged);
    os::copy_permissions(tree_.path_of(name), staged);
    staged_[name] = staged;
  }

  // Installed packages list their files as wheels do.
  void stage_records() {
    for (const audit::Library& library : tree_.libraries)
      spellings_[os::comparable(library.shown)] = library.shown;
    for (const TreeEntry& entry : tree_.entries) {
      if (entry.kind != os::EntryKind::kFile || !entry.name.ends_with(".dist-info/RECORD"))
        continue;
      try {
        stage_record(entry.name);
      } catch (const os::UnreadableFile& error) {
        job_.refuse(entry.name + " " + error.what());
      }
    }
  }

  // On Windows, a RECORD may spell it otherwise.
  std::string as_in_tree(const std::string& name) const {
    const auto found = spellings_.find(os::comparable(name));
    return found != spellings_.end() ? found->second : name;
  }

  void stage_record(const std::string& record) {
    const std::string text = os::read_file(tree_.path_of(record), audit::limits::kRecordBytes);
    const std::string site = os::parent_path(os::parent_path(record));
    std::vector<RecordRow> rows;
    bool changed = false;
    for (RecordRow& row : parse_record(text)) {
      const std::string name = as_in_tree(site == "." ? row.path : os::join_path(site, row.path));
      changed = changed || dropped_.contains(name) || staged_.contains(name);
      if (staged_.contains(name)) row.digest = digest_of_file(staged_[name]);
      if (!dropped_.contains(name)) rows.push_back(row);
    }
    if (!changed) return;
    const std::string path = staging_for(record).new_path();
    os::write_new_file(path, record_text(rows), os::Access::kOwner);
    adopt(record, path);
  }

  void require_unchanged() const {
    for (const TreeEntry& entry : tree_.entries) {
      const bool touched = staged_.contains(entry.name) || dropped_.contains(entry.name);
      if (touched && os::identify(tree_.path_of(entry.name)) != entry.identity) {
        job_.refuse(entry.name + " changed while it was being read");
      }
    }
  }

  void replace_files() {
    for (const std::string& name : dropped_) {
      const std::string folder = os::parent_path(tree_.path_of(name));
      if (!os::can_write(folder)) job_.refuse("this user cannot write in " + folder);
      os::require_replaceable(tree_.path_of(name));
    }
    for (const auto& [name, staged] : staged_) os::require_replaceable(tree_.path_of(name));
    require_unchanged();
    job_.monitor("Publishing", 0);  // the last chance to stop
    for (const auto& [name, staged] : staged_) os::replace_file(staged, tree_.path_of(name));
    for (const std::string& name : dropped_) {
      if (!os::remove_all(tree_.path_of(name))) {
        fail(ARCHLOAD_UNUSABLE, "{} was slimmed, but the unused {} cannot be removed.",
             printable(job_.options.path), printable(name));
      }
    }
  }

  // The slimmed file, or else a copy.
  std::string stage_whole(const TreeEntry& entry) {
    if (staged_.contains(entry.name)) return staged_[entry.name];
    const std::string source = tree_.path_of(entry.name);
    std::string path = staging_for(entry.name).new_path();
    try {
      const FileBytes bytes(source);
      os::OutputFile file(path);
      copy_range(bytes, 0, bytes.size(), [&](std::string_view chunk) {
        file.append(chunk);
        copied_ += chunk.size();
        job_.monitor("Copying",
                     static_cast<double>(copied_) / static_cast<double>(outcome_.after + 1));
      });
      file.finish();
    } catch (const os::UnreadableFile& error) {
      job_.refuse(entry.name + " " + error.what());
    }
    os::copy_permissions(source, path);
    os::copy_modification_time(source, path);  // by which Python trusts its compiled files
    return path;
  }

  void copy_folder() {
    const std::string copy = staging_for("").new_path();
    os::make_folders(copy, os::Access::kOwner);
    Strings folders{""};
    for (const TreeEntry& entry : tree_.entries) {
      if (dropped_.contains(entry.name)) continue;
      const std::string path = os::join_path(copy, entry.name);
      if (entry.kind == os::EntryKind::kFolder) {
        os::make_folders(path, os::Access::kOwner);
        folders.push_back(entry.name);
      } else if (entry.kind == os::EntryKind::kLink) {
        os::make_link(os::link_target(tree_.path_of(entry.name)), path);
      } else {
        os::replace_file(stage_whole(entry), path);
      }
    }
    require_unchanged();
    publish(job_, copy);
    // Only now, since a folder that cannot be written can be neither moved nor tidied up.
    for (const std::string& name : folders) {
      os::copy_permissions(tree_.path_of(name), os::join_path(job_.destination, name));
    }
  }

  const Job& job_;
  const Tree tree_;
  Outcome outcome_;
  std::map<std::string, Staging> stagings_;
  std::map<std::string, std::string> staged_;  // a name in the tree, and its new content's path
  std::set<std::string> dropped_;              // libraries and their folders
  std::map<std::string, std::string> spellings_;
  uint64_t copied_ = 0;
};

}  // namespace

Outcome slim_files(const Job& job) { return FileSlimmer(job).run(); }

}  // namespace archload::host::slim
