#include "check/inventory.hpp"

#include "audit/dependencies.hpp"
#include "audit/limits.hpp"
#include "audit/nvidia.hpp"
#include "base/error.hpp"
#include "check/owners.hpp"
#include "os/files.hpp"
#include "os/links.hpp"

namespace archload::host::checking {
namespace {

// An image may carry a copy, whose code is for the driver itself.
constexpr const char* kOfTheDriver[] = {"libcuda.so*", "libcudadebugger*", "libnvidia-*",
                                        "libnvcuvid*", "libnvoptix*"};

class Walk {
 public:
  Walk(const Environment& environment, const std::vector<Version>& gpus)
      : environment_(environment), gpus_(gpus) {}

  Inventory run() {
    for (const std::string& folder : environment_.folders) walk(folder, 0);
    return std::move(inventory_);
  }

 private:
  std::string shown(const std::string& path) const {
    return os::path_below(environment_.folders[0], path).value_or(path);
  }

  // Caches, link-time stubs, the kernel's folders, and other environments.
  bool holds_nothing_installed(const std::string& parent, const std::string& name,
                               uint64_t depth) const {
    if (contains(Strings{"__pycache__", ".cache", ".git", "stubs"}, name)) return true;
    if (is_venv_ && os::is_file(os::join_path(os::join_path(parent, name), "pyvenv.cfg")))
      return true;
    if (depth == 0 && environment_.is_image)
      return name == "proc" || name == "sys" || name == "dev";
    return (name == "pkgs" || (name == "envs" && depth == 0)) &&
           os::is_folder(os::join_path(parent, "conda-meta"));
  }

  void walk(const std::string& folder, uint64_t depth) {
    std::string problem;
    const std::vector<os::FolderEntry> entries = os::list_entries(folder, &problem);
    if (!problem.empty() && depth == 0) {
      fail(ARCHLOAD_UNUSABLE, "{} cannot be listed: {}.", printable(folder), problem);
    }
    if (!problem.empty())
      inventory_.unread.push_back({shown(folder), "cannot be listed: " + problem});
    entries_ += entries.size();
    if (depth > audit::limits::kFolderDepth || entries_ > audit::limits::kEntries) {
      fail(ARCHLOAD_UNUSABLE,
           "{} is over the limit of {} entries or {} levels. Check a folder inside it.",
           printable(environment_.folders[0]), audit::limits::kEntries,
           audit::limits::kFolderDepth);
    }
    for (const auto& [name, is_folder, is_link] : entries) {
      if (is_folder) {
        if (!holds_nothing_installed(folder, name, depth))
          walk(os::join_path(folder, name), depth + 1);
      } else if (is_record(folder, name)) {
        inventory_.records.push_back(os::join_path(folder, name));
      } else if (may_run_code(name) && (!is_link || should_read_link(folder, name))) {
        add(os::join_path(folder, name));
      }
    }
  }

  // Archives and object files are for building.
  static bool may_run_code(const std::string& name) {
    return chance_of_device_code(name) != Chance::kNone && !name.ends_with(".a") &&
           !name.ends_with(".o") && !name.ends_with(".lib");
  }

  // Only if it is the environment's one way to a file, as where uv or Nix has installed links.
  bool should_read_link(const std::string& folder, const std::string& name) {
    if (chance_of_device_code(name) != Chance::kByItsName) return false;
    const std::string path = os::join_path(folder, name);
    const std::string target =
        environment_.is_image ? os::real_path_within(environment_.folders[0], path).value_or("")
                              : os::real_path(path);
    if (!os::is_file(target)) {
      if (!os::is_folder(target))
        inventory_.unread.push_back({shown(path), "is a link that leads nowhere"});
      return false;
    }
    const bool inside = std::ranges::any_of(environment_.folders, [&](const std::string& own) {
      return os::path_below(own, target).has_value();
    });
    const auto [first, is_new] = read_by_link_.try_emplace(target, path);
    if (!inside && is_new) return true;
    inventory_.links.emplace(lowercase(name), inside ? target : first->second);
    return false;
  }

  void add(const std::string& path) {
    std::optional<audit::Library> library = audit::examine_if_relevant(path, shown(path), gpus_);
    if (!library || library->kind == FileKind::kArchive || library->kind == FileKind::kObject)
      return;
    const bool is_for_tests = contains(split(library->shown, "/"), "tests");
    if (is_loose(library->kind) && is_for_tests) return;
    const std::string name = os::file_name(path);
    const std::optional<Flaw> flaw = library->facts.flaw;
    // Packages carry other systems' libraries, and files that only start as programs do. An image
    // has empty files where the driver will be mounted.
    const bool is_no_library =
        flaw == Flaw::kOtherFormat && (library->bytes != 0 || audit::is_on_every_machine(name));
    const bool is_stranger =
        flaw && !is_loose(library->kind) &&
        (format_by_name(name) != kNativeFormat || is_no_library || is_for_tests);
    if (is_stranger) {
      inventory_.unread.push_back({library->shown, library->facts.defect->detail});
    } else if (flaw || (library->has_device_code() && !audit::is_profiler(*library) &&
                        !os::matches_any(kOfTheDriver, name))) {
      inventory_.with_code.push_back(std::move(*library));
    } else {
      inventory_.other_libraries.emplace(lowercase(name), std::move(*library));
    }
  }

  const Environment& environment_;
  const bool is_venv_ = os::is_file(os::join_path(environment_.folders[0], "pyvenv.cfg"));
  const std::vector<Version>& gpus_;
  Inventory inventory_;
  std::map<std::string, std::string> read_by_link_;
  uint64_t entries_ = 0;
};

}  // namespace

Inventory take_inventory(const Environment& environment, const std::vector<Version>& gpus) {
  return Walk(environment, gpus).run();
}

}  // namespace archload::host::checking
