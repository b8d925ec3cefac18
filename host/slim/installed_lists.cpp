#include "slim/installed_lists.hpp"

#include "audit/limits.hpp"
#include "base/json.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"

namespace archload::host::slim {

bool is_installed_list(const std::string& path) {
  const std::string folder = os::file_name(os::parent_path(path));
  const std::string name = os::file_name(path);
  return (folder.ends_with(".dist-info") && name == "RECORD") ||
         (folder == "conda-meta" && name.ends_with(".json")) ||
         (folder == "info" && name == "paths.json");
}

Strings installed_lists_around(const std::string& path) {
  constexpr const char* kPlaces[] = {"*.dist-info/RECORD", "conda-meta/*.json", "info/paths.json",
                                     "lib*/python*/*-packages/*.dist-info/RECORD",
                                     "Lib/site-packages/*.dist-info/RECORD"};
  std::set<std::string> lists;
  for (std::string above = path; above != os::parent_path(above);) {
    above = os::parent_path(above);
    for (const char* place : kPlaces) {
      for (const std::string& found : os::expand_glob(above, place)) {
        const std::string list = os::real_path(found);
        if (os::kind_of_entry(found) == os::EntryKind::kFile && !os::path_below(path, list)) {
          lists.insert(list);
        }
      }
    }
  }
  return {lists.begin(), lists.end()};
}

void InstalledLists::add(const std::string& path, Change change) {
  changes_.insert_or_assign(os::comparable(path), std::move(change));
  file_names_.insert(os::comparable(os::file_name(path)));
}

void InstalledLists::replace(const std::string& path, const std::string& content_path) {
  add(path, {content_path, true});
}

void InstalledLists::remove(const std::string& path) { add(path, {"", true}); }

InstalledLists::Change* InstalledLists::find(const std::string& base, const std::string& listed) {
  const std::string name = os::file_name(listed);
  if (!file_names_.contains(os::comparable(name))) return nullptr;
  const std::string path = listed.starts_with('/') ? listed : os::join_path(base, listed);
  const auto found =
      changes_.find(os::comparable(os::join_path(os::real_path(os::parent_path(path)), name)));
  return found == changes_.end() ? nullptr : &found->second;
}

const Hash& InstalledLists::hash_after(Change& change) {
  if (!change.hash) change.hash = hash_of(FileBytes(change.content));
  return *change.hash;
}

std::optional<std::string> InstalledLists::update(const std::string& list) {
  const std::string text = os::read_file(list, audit::limits::kRecordBytes);
  const std::string base = os::parent_path(os::parent_path(list));
  return list.ends_with(".json") ? update_conda(base, text) : update_record(base, text);
}

std::optional<std::string> InstalledLists::update_record(const std::string& base,
                                                         const std::string& text) {
  std::vector<RecordRow> rows;
  bool changed = false;
  for (const RecordRow& row : parse_record(text)) {
    Change* const change = row.digest.empty() ? nullptr : find(base, row.path);
    if (change != nullptr && change->content.empty()) {
      changed = true;
      continue;
    }
    rows.push_back(row);
    if (change == nullptr || !(change->is_new || row.digest.starts_with("sha256="))) continue;
    rows.back().digest = hash_after(*change).in_record();
    if (rows.back().digest == row.digest) continue;
    changed = true;
    if (!change->is_new) mended.insert(change->content);
  }
  return changed ? std::optional(record_text(rows)) : std::nullopt;
}

std::optional<std::string> InstalledLists::update_conda(const std::string& base,
                                                        const std::string& text) {
  Json list = Json::parse(text, nullptr, false);
  if (!list.is_object()) return std::nullopt;  // then conda cannot read it either
  const auto change_of = [&](const Json& item) -> Change* {
    const Json& name = item.contains("_path") ? item["_path"] : item;
    return name.is_string() ? find(base, name.get<std::string>()) : nullptr;
  };
  bool changed = false;
  for (const char* place : {"/files", "/paths", "/paths_data/paths"}) {
    const Json::json_pointer pointer(place);
    if (!list.contains(pointer) || !list[pointer].is_array()) continue;
    Json items = Json::array();
    for (Json item : list[pointer]) {
      Change* const change = change_of(item);
      if (change != nullptr && change->content.empty()) continue;
      const char* const own = item.contains("sha256_in_prefix") ? "sha256_in_prefix" : "sha256";
      // The other differs from the start where conda has written its prefix into the file.
      if (change != nullptr && item.contains(own) && item[own] != hash_after(*change).hex()) {
        item[own] = change->hash->hex();
        if (item.contains("sha256")) item["sha256"] = change->hash->hex();
        if (item.contains("size_in_bytes")) item["size_in_bytes"] = change->hash->size;
        if (!change->is_new) mended.insert(change->content);
      }
      items.push_back(std::move(item));
    }
    changed = changed || items != list[pointer];
    list[pointer] = std::move(items);
  }
  return changed ? std::optional(to_text(list) + "\n") : std::nullopt;
}

}  // namespace archload::host::slim
