#include "select/listing.hpp"

#include <set>

#include "os/files.hpp"
#include "select/file_names.hpp"
#include "select/search.hpp"
#include "select/source_text.hpp"

namespace archload::host {
namespace {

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
  return contains(plugins_in_source(path), name) ? name : "";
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
