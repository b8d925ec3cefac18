#include "select/file_names.hpp"

#include <optional>
#include <set>
#include <tuple>

#include "binary/library_facts.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

enum class Form { kPlain, kLib, kTagged, kNumbered };

struct CompiledFile {
  std::string path;
  Form form;
  std::optional<Version> cuda{};
  std::vector<int> number{};  // of libNAME.so.N
};

// "cu12", or with the minor as PyTorch writes it: "cu128".
std::optional<Version> cuda_of_tag(std::string_view tag) {
  const std::optional<int> number =
      tag.starts_with("cu") ? parse_number(tag.substr(2)) : std::nullopt;
  if (!number) return std::nullopt;
  return *number < 100 ? Version{*number, 0} : Version{*number / 10, *number % 10};
}

std::optional<CompiledFile> match(const std::string& name, const std::string& entry) {
  if (entry.find(name) == std::string::npos) return std::nullopt;
  if (entry == name + ".so") return CompiledFile{entry, Form::kPlain};
  const std::string with_lib = "lib" + name + ".so";
  if (entry == with_lib) return CompiledFile{entry, Form::kLib};
  if (entry.starts_with(with_lib + ".")) {
    const std::vector<int> number = parse_dotted(entry.substr(with_lib.size() + 1));
    if (number.empty()) return std::nullopt;
    return CompiledFile{entry, Form::kNumbered, std::nullopt, number};
  }
  const Strings parts = split(entry, ".");
  if (parts.front() != name || parts.back() != "so" || contains(parts, "")) return std::nullopt;
  CompiledFile file{entry, Form::kTagged};
  for (size_t index = 1; index < parts.size() && !file.cuda; ++index) {
    file.cuda = cuda_of_tag(parts[index]);
  }
  return file;
}

void collect_sources(const std::string& folder, std::set<os::FileIdentity>& visited,
                     Strings& files) {
  const std::optional<os::FileIdentity> identity = os::identify(folder);
  if (!identity || !visited.insert(*identity).second) return;
  const Strings entries = os::list_folder(folder);
  // A build tree holds CMake's own probes, and a virtual environment other people's code.
  if (contains(entries, "CMakeCache.txt") || contains(entries, "pyvenv.cfg")) return;
  for (const std::string& entry : entries) {
    const std::string path = os::join_path(folder, entry);
    if (entry.starts_with('.') || entry == "CMakeFiles") continue;
    if (os::is_folder(path)) {
      collect_sources(path, visited, files);
    } else if (entry.ends_with(".cu") || entry.ends_with(".cpp")) {
      files.push_back(path);
    }
  }
}

}  // namespace

Strings compiled_files(const std::string& name, const std::string& folder, const Strings& entries) {
  std::vector<CompiledFile> files;
  for (const std::string& entry : entries) {
    if (std::optional<CompiledFile> file = match(name, entry)) {
      file->path = os::join_path(folder, entry);
      files.push_back(*file);
    }
  }
  for (CompiledFile& file : files) {
    if (files.size() == 1 || file.cuda) continue;
    if (const auto manifest = read_library(file.path).manifest) file.cuda = manifest->cuda;
  }
  std::stable_sort(files.begin(), files.end(), [](const CompiledFile& a, const CompiledFile& b) {
    return std::tie(b.cuda, a.form, b.number) < std::tie(a.cuda, b.form, a.number);
  });
  Strings paths;
  for (const CompiledFile& file : files) paths.push_back(file.path);
  return paths;
}

Strings source_entries(const std::string& name, const std::string& folder, const Strings& entries) {
  Strings paths;
  for (const std::string& entry : {name + ".cu", name + ".cpp", name}) {
    const std::string path = os::join_path(folder, entry);
    if (contains(entries, entry) && (entry != name || !source_files_under(path).empty())) {
      paths.push_back(path);
    }
  }
  return paths;
}

Strings source_files_under(const std::string& folder) {
  std::set<os::FileIdentity> visited;
  Strings files;
  collect_sources(folder, visited, files);
  return files;
}

}  // namespace archload::host
