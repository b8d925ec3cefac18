// Slimming a library or a folder, into a copy or in place.
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "slim/installed_lists.hpp"
#include "slim/tree.hpp"

namespace archload::host::slim {
namespace {

class FileSlimmer {
 public:
  explicit FileSlimmer(const Job& job) : job_(job), tree_(job) {}

  Outcome run() {
    for (const TreeEntry& entry : tree_.entries) {
      if (entry.kind != os::EntryKind::kFile) continue;
      identities_[entry.name] = entry.identity;
      names_[entry.identity].push_back(entry.name);
    }
    const std::vector<Decision> decisions =
        decide(job_, tree_.libraries, tree_.pinned_folders, notes_);
    for (const auto& [library, action] : decisions) {
      if (action == Action::kDropped) drop(*library);
    }
    for (const auto& [library, action] : decisions) {
      if (action == Action::kSlimmed) slim(*library);
    }
    measure(decisions);
    for (const std::string& link : tree_.links_outside) {
      notes_.add("Links that lead outside were not followed", link);
    }
    if (!job_.options.dry_run) {
      stage_lists();
      carry_out();
    }
    notes_.append_to(outcome_.notes);
    return outcome_;
  }

 private:
  using Identity = std::optional<os::FileIdentity>;

  // A library goes only with its whole variant folder.
  void drop(const audit::Library& library) {
    if (!os::is_folder(job_.input))
      job_.refuse("it is code for another GPU, so nothing would be left");
    dropped_.insert(library.shown);
    if (!is_loose(library.kind)) dropped_.insert(os::parent_path(library.shown));
    lists_.remove(tree_.path_of(library.shown));
  }

  // Once for all the hard links to it, which then are links to the new file.
  void slim(const audit::Library& library) {
    const Identity& identity = identities_[library.shown];
    if (!tried_.insert(identity).second) return;
    const std::string path = tree_.path_of(library.shown);
    const std::optional<std::string> staged =
        stage_library(job_, library, staging_for(path), notes_);
    if (staged) new_sizes_[identity] = os::stored_bytes(*staged);
    if (staged && job_.options.in_place && os::count_hard_links(path) > names_[identity].size()) {
      notes_.add("Hard links from outside keep the old content, and the space it takes",
                 library.shown);
    }
    if (job_.options.dry_run) {
      if (staged) os::remove_all(*staged);
      return;
    }
    if (staged) adopt(path, *staged);
    for (const std::string& name : names_[identity]) {
      const std::string other = tree_.path_of(name);
      if (dropped_.contains(name)) continue;
      if (!staged) {
        lists_.verify(other);
        continue;
      }
      if (other != path)
        os::make_hard_link(*staged, staged_[other] = staging_for(other).new_path());
      lists_.replace(other, *staged);
    }
  }

  void measure(const std::vector<Decision>& decisions) {
    const auto size_after = [&](const std::string& name) -> uint64_t {
      const auto found = new_sizes_.find(identities_[name]);
      if (dropped_.contains(name)) return 0;
      return found != new_sizes_.end() ? found->second : os::stored_bytes(tree_.path_of(name));
    };
    for (const auto& [identity, names] : names_) {
      uint64_t after = 0;
      for (const std::string& name : names) after = std::max(after, size_after(name));
      outcome_.before += os::stored_bytes(tree_.path_of(names[0]));
      outcome_.after += after;
    }
    for (auto [library, action] : decisions) {
      const std::string& name = library->shown;
      if (action != Action::kDropped && !library->has_device_code()) continue;
      if (action == Action::kSlimmed && !new_sizes_.contains(identities_[name])) {
        action = Action::kUnchanged;
      }
      outcome_.files.push_back({name, action, os::stored_bytes(library->path), size_after(name)});
    }
  }

  // A rename cannot cross file systems, and any folder of the input may be a mount.
  Staging& staging_for(const std::string& path) {
    const std::string parent = job_.options.dry_run    ? audit::folder_for_unpacking()
                               : job_.options.in_place ? os::parent_path(path)
                                                       : os::parent_path(job_.destination);
    return stagings_.try_emplace(parent, parent).first->second;
  }

  void adopt(const std::string& path, const std::string& staged) {
    os::flush_to_disk(staged);
    os::copy_permissions(path, staged);
    staged_[path] = staged;
  }

  void stage_lists() {
    Strings lists = job_.options.in_place ? installed_lists_around(job_.input) : Strings{};
    const size_t outside = lists.size();
    for (const auto& [name, identity] : identities_) {
      if (is_installed_list(tree_.path_of(name))) lists.push_back(tree_.path_of(name));
    }
    for (size_t index = 0; index < lists.size(); ++index) {
      const std::string& list = lists[index];
      job_.monitor("Reading " + list, 0);
      try {
        const std::optional<std::string> text = lists_.update(list);
        if (!text) continue;
        adopt(list, staging_for(list).new_file(*text));
        if (index < outside) notes_.add("Brought up to date, outside the input", list);
      } catch (const os::UnreadableFile& error) {
        // One that merely lies above may be another user's, and about other files.
        if (index >= outside) job_.refuse(list + " " + error.what());
        notes_.add("Not read, and so not brought up to date", list);
      }
    }
    for (const std::string& path : lists_.mended) {
      notes_.add("An installer's list had a stale hash, and now has the right one",
                 *os::path_below(tree_.root, path));
    }
  }

  void carry_out() {
    if (job_.options.in_place) return replace_files();
    const std::string staged =
        os::is_folder(job_.input) ? copy_folder() : stage_whole(tree_.entries[0].name);
    require_unchanged();
    publish(job_, staged);
    if (!os::is_folder(job_.input)) return;
    // Only now, since a folder that cannot be written can be neither moved nor tidied up.
    os::copy_permissions(tree_.root, job_.destination);
    for (const TreeEntry& entry : tree_.entries) {
      if (entry.kind != os::EntryKind::kFolder || dropped_.contains(entry.name)) continue;
      os::copy_permissions(tree_.path_of(entry.name), os::join_path(job_.destination, entry.name));
    }
  }

  void require_unchanged() const {
    for (const auto& [name, identity] : identities_) {
      const std::string path = tree_.path_of(name);
      if ((staged_.contains(path) || dropped_.contains(name)) && os::identify(path) != identity) {
        job_.refuse(name + " changed while it was being read");
      }
    }
  }

  // In an order that the next run can finish, if this one is killed.
  void replace_files() {
    for (const std::string& name : dropped_) {
      const std::string folder = os::parent_path(tree_.path_of(name));
      if (!os::can_write(folder)) job_.refuse("this user cannot write in " + folder);
      os::require_replaceable(tree_.path_of(name));
    }
    for (const auto& [path, staged] : staged_) os::require_replaceable(path);
    require_unchanged();
    job_.monitor("Publishing", 0);  // the last chance to stop
    for (const auto& [path, staged] : staged_) os::replace_file(staged, path);
    for (const std::string& name : dropped_) {
      if (!os::remove_all(tree_.path_of(name))) {
        fail(ARCHLOAD_UNUSABLE, "{} was slimmed, but the unused {} cannot be removed.",
             printable(job_.typed), printable(name));
      }
    }
  }

  // The slimmed file, or else a copy.
  std::string stage_whole(const std::string& name) {
    const std::string source = tree_.path_of(name);
    if (staged_.contains(source)) return staged_[source];
    std::string path = staging_for(source).new_path();
    try {
      job_.write(FileBytes(source), path, "Copying " + name);
    } catch (const os::UnreadableFile& error) {
      job_.refuse(name + " " + error.what());
    }
    os::copy_permissions(source, path);
    os::copy_modification_time(source, path);  // by which Python trusts its compiled files
    return path;
  }

  std::string copy_folder() {
    std::string copy = staging_for(tree_.root).new_path();
    os::make_folders(copy, os::Access::kOwner);
    std::map<Identity, std::string> copied;
    for (const TreeEntry& entry : tree_.entries) {
      if (dropped_.contains(entry.name)) continue;
      const std::string source = tree_.path_of(entry.name);
      const std::string path = os::join_path(copy, entry.name);
      if (entry.kind == os::EntryKind::kFolder) {
        os::make_folders(path, os::Access::kOwner);
      } else if (entry.kind == os::EntryKind::kLink) {
        os::make_link(os::link_target(source), path);
      } else if (staged_.contains(source) || copied.try_emplace(entry.identity, path).second) {
        os::replace_file(stage_whole(entry.name), path);
      } else {
        os::make_hard_link(copied[entry.identity], path);
      }
    }
    return copy;
  }

  const Job& job_;
  const Tree tree_;
  Outcome outcome_;
  Notes notes_;
  InstalledLists lists_;
  std::map<std::string, Identity> identities_;  // of the files, by their name in the tree
  std::map<Identity, Strings> names_;
  std::set<Identity> tried_;
  std::map<Identity, uint64_t> new_sizes_;
  std::map<std::string, Staging> stagings_;
  std::map<std::string, std::string> staged_;  // a file's path, and that of its new content
  std::set<std::string> dropped_;              // the names of libraries and their folders
};

}  // namespace

Outcome slim_files(const Job& job) { return FileSlimmer(job).run(); }

}  // namespace archload::host::slim
