#include "select/file_names.hpp"

#include <optional>
#include <set>
#include <tuple>

#include "binary/library_facts.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

constexpr int kOldestCudaMajor = 7;

enum class Form { kPlain, kLib, kTagged, kNumbered };

struct CompiledFile {
  std::string path;
  Form form;
  std::optional<Version> cuda{};
  std::vector<int> number{};  // of libNAME.so.N
};

// By the same rules on both systems, with .so for .dll and .pyd.
std::optional<CompiledFile> match(const std::string& name, std::string entry, Format format) {
  if (format == Format::kPe) {
    if (format_by_name(entry) != format) return std::nullopt;
    entry = lowercase(entry.substr(0, entry.rfind('.'))) + ".so";
  }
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
  return CompiledFile{entry, Form::kTagged, read_build_name(entry.substr(name.size())).cuda};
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

std::optional<Version> cuda_of_tag(std::string_view tag) {
  if (!tag.starts_with("cu")) return std::nullopt;
  tag.remove_prefix(tag.starts_with("cuda") ? 4 : 2);
  if (tag.ends_with('x')) tag.remove_suffix(1);
  const int number = parse_number(tag).value_or(0);
  if (number < kOldestCudaMajor) return std::nullopt;
  return number < kOldestCudaMajor * 10 ? Version{number, 0} : Version{number / 10, number % 10};
}

BuildName read_build_name(const std::string& file_name) {
  const Strings parts = split(file_name, ".");
  const Format format = format_by_name(file_name);
  const size_t joint = parts[0].find_last_of("_-");
  BuildName build{parts[0]};
  // From the last part, so that a dotted tag leaves the stem whole.
  for (size_t index = parts.size(); index-- > 0 && !build.cuda && !build.cpu;) {
    if (index == 0 && joint == std::string::npos) break;
    const std::string tag = folded(index == 0 ? parts[0].substr(joint + 1) : parts[index], format);
    build.cuda = cuda_of_tag(tag);
    build.cpu = tag == "cpu";
    if (build.cuda && index + 1 < parts.size()) {  // cuda12.8
      build.cuda->minor = parse_number(parts[index + 1]).value_or(build.cuda->minor);
    }
    if (index == 0 && (build.cuda || build.cpu)) build.stem.resize(joint);
  }
  return build;
}

Strings compiled_files(const std::string& name, const std::string& folder, const Strings& entries,
                       Format format) {
  const std::string wanted = folded(name, format);
  std::vector<CompiledFile> files;
  for (const std::string& entry : entries) {
    if (std::optional<CompiledFile> file = match(wanted, entry, format)) {
      file->path = os::join_path(folder, entry);
      files.push_back(*file);
    }
  }
  for (CompiledFile& file : files) {
    if (files.size() == 1 || file.cuda) continue;
    if (const auto manifest = read_library(file.path, Depth::kEverything, format).manifest)
      file.cuda = manifest->cuda;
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
