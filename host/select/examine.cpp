#include "select/examine.hpp"

#include "cuda/catalog.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"
#include "select/kind.hpp"

namespace archload::host {

Facts examine(const std::string& path, const System& system) {
  Facts facts{system.read(path, Depth::kEverything)};
  const bool for_cpu_alone = facts.manifest && !facts.manifest->cuda;
  if (facts.defect || for_cpu_alone || !facts.code.containers.empty()) return facts;

  const Strings provided = with_frameworks({});
  const DependencyChain bundle =
      Bundle(system.format()).dependencies_of(path, facts.linkage, provided);
  DependencyChain in_system;
  for (const Dependency& bundled : bundle) {
    if (&bundled == bundle.data() || bundled.path.empty()) continue;
    // A copy that is loaded already, or on LD_LIBRARY_PATH, may be the one that runs.
    if (in_system.empty()) in_system = system.dependencies_of(path, facts.linkage, provided);
    const auto used = std::ranges::find(in_system, bundled.soname, &Dependency::soname);
    const std::string& file = used == in_system.end() ? bundled.path : used->path;
    if (add_bundled_code(facts.code, file, system.read(file, Depth::kEverything).code)) {
      facts.code_from.push_back(file);
    }
  }
  return facts;
}

bool add_bundled_code(DeviceCode& code, const std::string& path, const DeviceCode& more) {
  if (more.containers.empty() || is_cuda_library(original_soname(os::file_name(path)))) {
    return false;
  }
  code.wrappers_lead_nowhere = code.wrappers_lead_nowhere || more.wrappers_lead_nowhere;
  code.complete = more.complete && (code.complete || code.containers.empty());
  code.containers.insert(code.containers.end(), more.containers.begin(), more.containers.end());
  return true;
}

}  // namespace archload::host
