#include "select/listing.hpp"

#include <set>

#include "os/files.hpp"
#include "select/file_names.hpp"
#include "select/search.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestSource = 16 << 20;

// Whatever could be a plugin, compiled or not.
class AnyPlugin : public Kind {
 public:
  Strings files(const Demands&, const std::string& folder, const Strings& entries,
                Tier tier) const override {
    Strings paths;
    for (const std::string& entry : entries) {
      if (format_by_name(entry) == kNativeFormat ||
          (tier != Tier::kSystem && !is_variant_folder(os::comparable(entry)))) {
        paths.push_back(os::join_path(folder, entry));
      }
    }
    return paths;
  }
};

bool declares_plugin(const std::string& source_file, const std::string& name) try {
  const std::string code = os::read_file(source_file, kLargestSource);
  const std::string_view macro = "ARCHLOAD_PLUGIN(";
  for (size_t at = code.find(macro); at != std::string::npos; at = code.find(macro, at + 1)) {
    const size_t start = at + macro.size();
    const Strings words =
        split_list(code.substr(start, code.find_first_of(",)", start) - start), "\"");
    if (words == Strings{name}) return true;
  }
  return false;
} catch (const os::UnreadableFile&) {
  return false;
}

// The name by which a search would find this file and accept it; or empty.
std::string plugin_at(const std::string& path) {
  const std::string folder = os::parent_path(path);
  const std::string entry = os::file_name(path);
  if (format_by_name(entry) == kNativeFormat) {
    const std::optional<Manifest> manifest = read_library(path).manifest;
    return manifest && !compiled_files(manifest->name, folder, {entry}).empty() ? manifest->name
                                                                                : "";
  }
  const std::string name = split(entry, ".")[0];
  if (!is_plugin_name(name) || source_entries(name, folder, {entry}).empty()) return "";
  const Strings files = os::is_folder(path) ? source_files_under(path) : Strings{path};
  const auto declares = [&](const std::string& file) { return declares_plugin(file, name); };
  return std::ranges::any_of(files, declares) ? name : "";
}

}  // namespace

Strings plugin_names(const Request& request) {
  std::set<std::string> names;
  // For the CPU, the tiers between them reach every variant folder.
  search(request, AnyPlugin(), ThisProcess(), Target{}, [&](const Candidate& candidate) {
    if (const std::string name = plugin_at(candidate.path); is_plugin_name(name))
      names.insert(name);
    return true;
  });
  return {names.begin(), names.end()};
}

}  // namespace archload::host
