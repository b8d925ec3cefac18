#include "check/owners.hpp"

#include <nlohmann/json.hpp>

#include "os/files.hpp"

namespace archload::host::checking {
namespace {

using Visit = std::function<void(const std::string&)>;

void visit_below(const std::string& base, std::string_view name, const Visit& visit) {
  const std::string path = os::is_absolute(name) ? std::string(name) : os::join_path(base, name);
  visit(name.find("./") == std::string_view::npos ? path : os::normal_path(path));
}

template <class Take>
void each_line(std::string_view text, const Take& take) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (!trim(line).empty()) take(trim(line));
  }
}

// NAME-VERSION.dist-info/RECORD has a path, a hash and a size in each line.
Owner read_pip_record(const std::string& folder, std::string_view content, const Visit& visit) {
  const std::string base = os::parent_path(folder);
  each_line(content, [&](std::string_view line) {
    if (!line.starts_with('"')) return visit_below(base, line.substr(0, line.find(',')), visit);
    visit_below(base, replace_all(line.substr(1, line.rfind('"') - 1), "\"\"", "\""), visit);
  });
  const std::string name = os::file_name(folder);
  const std::string stem = name.substr(0, name.rfind('.'));
  const size_t dash = std::min(stem.rfind('-'), stem.size());
  return {join(split_list(lowercase(stem.substr(0, dash)), "-_."), "-"),
          stem.substr(std::min(dash + 1, stem.size()))};
}

std::optional<Owner> read_conda_record(const std::string& folder, std::string_view content,
                                       const Visit& visit) {
  using Event = nlohmann::json::parse_event_t;
  const auto is_wanted = [](int depth, Event event, const nlohmann::json& parsed) {
    return event == Event::key ? parsed == "name" || parsed == "version" || parsed == "files"
                               : depth <= 2;
  };
  try {
    const nlohmann::json record = nlohmann::json::parse(content, is_wanted);
    const std::string prefix = os::parent_path(folder);
    for (const std::string& file : record.value("files", Strings{}))
      visit_below(prefix, file, visit);
    return Owner{record.at("name"), record.value("version", "")};
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

// ROOT/var/lib/dpkg/info/NAME:ARCH.list
Owner read_dpkg_record(const std::string& path, std::string_view content, const Visit& visit) {
  const std::string root = os::normal_path(os::join_path(path, "../../../../.."));
  each_line(content, [&](std::string_view line) { visit_below(root, line.substr(1), visit); });
  const std::string name = os::file_name(path);
  return {name.substr(0, std::min(name.find(':'), name.rfind('.'))), ""};
}

}  // namespace

bool is_record(const std::string& folder, const std::string& name) {
  return (name == "RECORD" && folder.ends_with(".dist-info")) ||
         (name.ends_with(".json") && folder.ends_with("conda-meta")) ||
         (name.ends_with(".list") && os::comparable(folder).ends_with("/var/lib/dpkg/info"));
}

std::optional<Owner> read_record(const std::string& path, std::string_view content,
                                 const Visit& visit) {
  if (path.ends_with(".json")) return read_conda_record(os::parent_path(path), content, visit);
  if (path.ends_with(".list")) return read_dpkg_record(path, content, visit);
  return read_pip_record(os::parent_path(path), content, visit);
}

}  // namespace archload::host::checking
