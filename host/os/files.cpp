#include "os/files.hpp"

#include <boost/filesystem/directory.hpp>
#include <boost/filesystem/operations.hpp>
#include "os/native_path.hpp"

namespace archload::host::os {

// Boost's iterators and lexically_normal() show a trailing slash as a `.` part.
std::string without_dots(const fs::path& path) {
  fs::path plain;
  for (const fs::path& part : path) {
    if (part != ".") plain /= part;
  }
  return to_text(plain);
}

std::string join_path(std::string_view folder, std::string_view name) {
  return to_text(to_path(folder) / to_path(name));
}

std::string parent_path(std::string_view path) {
  const fs::path whole = to_path(path);
  if (whole.has_root_path() && !whole.has_relative_path()) return to_text(whole);
  return whole.has_parent_path() ? to_text(whole.parent_path()) : ".";
}

std::string file_name(std::string_view path) { return to_text(to_path(path).filename()); }

bool is_absolute(std::string_view path) { return to_path(path).is_absolute(); }

std::string normal_path(const std::string& path) {
  return without_dots(to_path(path).lexically_normal());
}

std::optional<std::string> path_below(const std::string& folder, const std::string& path) {
  const std::string start = comparable(folder);
  const std::string whole = comparable(path);
  if (whole == start) return "";
  const size_t length = start.ends_with('/') ? start.size() : start.size() + 1;
  if (!whole.starts_with(start) || whole[length - 1] != '/') return std::nullopt;
  return to_text(to_path(std::string_view(path).substr(length)));
}

Strings list_folder(const std::string& folder, std::string* problem) {
  Strings names;
  boost::system::error_code error;
  for (fs::directory_iterator entry(to_path(folder), error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(to_text(entry->path().filename()));
  }
  if (error && problem != nullptr) *problem = error.default_error_condition().message();
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<FolderEntry> list_entries(const std::string& folder, std::string* problem) {
  std::vector<FolderEntry> entries;
  boost::system::error_code error;
  for (fs::directory_iterator entry(to_path(folder), error), end; !error && entry != end;
       entry.increment(error)) {
    boost::system::error_code ignored;
    const fs::file_status status = entry->symlink_status(ignored);
    entries.push_back(
        {to_text(entry->path().filename()), fs::is_directory(status), fs::is_symlink(status)});
  }
  if (error && problem != nullptr) *problem = error.default_error_condition().message();
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

Strings expand_glob(const std::string& base, std::string_view pattern) {
  Strings paths{base};
  for (const std::string& part : split_list(pattern, "/")) {
    Strings deeper;
    for (const std::string& path : paths) {
      if (part.find_first_of("*?[") == std::string::npos) {
        deeper.push_back(join_path(path, part));
        continue;
      }
      for (const std::string& name : list_folder(path)) {
        if (matches_glob(part, name)) deeper.push_back(join_path(path, name));
      }
    }
    paths = std::move(deeper);
  }
  std::erase_if(paths, [](const std::string& path) { return !identify(path); });
  return paths;
}

bool same_content(const std::string& first, const std::string& second) try {
  constexpr uint64_t kChunk = 1 << 20;
  const InputFile files[] = {InputFile(first), InputFile(second)};
  if (identify(first) == identify(second)) return true;
  if (files[0].size() != files[1].size()) return false;
  for (uint64_t at = 0; at < files[0].size(); at += kChunk) {
    std::string ours(std::min(kChunk, files[0].size() - at), '\0');
    std::string theirs = ours;
    files[0].read(at, ours.data(), ours.size());
    files[1].read(at, theirs.data(), theirs.size());
    if (ours != theirs) return false;
  }
  return true;
} catch (const UnreadableFile&) {
  return false;
}

std::string read_file(const std::string& path, uint64_t limit) {
  const InputFile file(path);
  if (file.size() > limit) throw UnreadableFile("is larger than " + human_bytes(limit));
  std::string content(file.size(), '\0');
  file.read(0, content.data(), content.size());
  return content;
}

}  // namespace archload::host::os
