#include "audit/requirements.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "audit/choice.hpp"
#include "audit/library_names.hpp"
#include "audit/minimums.hpp"
#include "audit/nvidia.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

bool has_image(const DeviceCode& code, const std::function<bool(const Image&)>& wanted) {
  return std::ranges::any_of(code.containers, [&](const Container& unit) {
    return !unit.link_stub && std::ranges::any_of(unit.offered_images(), [&](const Image* image) {
      return wanted(*image);
    });
  });
}

// What a suffix, -real or +PTX demands, if that is not there.
std::string lacking_image(const DeviceCode& code, const ListedGpu& gpu, const Target& target) {
  const Arch& arch = *gpu.arch;
  if (arch.suffix != 0 &&
      !has_image(code, [&](const Image& image) { return image.arch == arch; })) {
    return arch.text() + " image";
  }
  if (gpu.with_sass &&
      count_units(code, target, {.against_ptx = "all"}).served < count_units(code, target).served) {
    return "SASS for " + arch.text() + " in every unit";
  }
  const auto is_its_ptx = [&](const Image& image) {
    return image.kind == ImageKind::kPtx && may_run(image, arch.capability) &&
           (image.arch.suffix == 0 || image.arch == arch);
  };
  return gpu.with_ptx && !has_image(code, is_its_ptx) ? "PTX for " + arch.text() : "";
}

std::string describe_partial(const Library& library, const DeviceCode& code, const Target& target) {
  const Units units = count_units(code, target);
  Strings lacking;
  for (const Container& unit : library.code().containers) {
    if (library.loose_files.empty() || is_served(coverage_of(unit, *target.gpu, target.driver)))
      continue;
    lacking.push_back(os::file_name(library.loose_files[unit.file].shown));
  }
  if (!lacking.empty()) {
    return fmt::format(
        "which has nothing for it in place of {} (partial). --allow-partial accepts that",
        some_of(lacking));
  }
  if (units.total == 1) {
    return "whose device link left out a unit that has no code for it (partial)";
  }
  return fmt::format(
      "which serves it with {} of {} translation units (partial). --kernels names what is missing, "
      "and --allow-partial accepts it",
      units.served, units.total);
}

// Empty if the requirement is met.
std::string shortfall(const Choice& choice, const ListedGpu& gpu, const Target& target,
                      bool allow_partial) {
  if (choice.library == nullptr) return choice.refusal;
  if (!gpu.arch) return "";
  const std::string gets = "it would get " + choice.library->shown;
  const DeviceCode code = code_behind(*choice.library);
  const std::string images = describe_images(code);
  if (choice.coverage == Coverage::kPartial && !allow_partial) {
    return gets + ", " + describe_partial(*choice.library, code, target);
  }
  // Accepting what is known to be missing does not accept what cannot be read.
  if (choice.coverage == Coverage::kUnknown ||
      std::ranges::any_of(code.containers, [&](const Container& unit) {
        return unit.counts() && coverage_of(unit, *target.gpu, target.driver) == Coverage::kUnknown;
      })) {
    return fmt::format("{}, which has {} and may not serve it (unknown)", gets, images);
  }
  if (choice.coverage == Coverage::kNone) {
    return fmt::format("{}, which with its dependencies has only {}", gets, images);
  }
  if (const Version least = least_driver_for_runtimes(*choice.library);
      target.driver && least > *target.driver) {
    return fmt::format("{}, which with its dependencies needs a driver for CUDA {}", gets,
                       least.text());
  }
  const std::string lacking = lacking_image(code, gpu, target);
  return lacking.empty() ? "" : fmt::format("{}, which has no {}, only {}", gets, lacking, images);
}

bool applies_to(const ModuleException& exception, const Module& module) {
  return os::matches_glob(exception.glob, module.name) ||
         os::matches_glob(exception.glob, "lib" + module.name) ||
         std::ranges::any_of(module.libraries, [&](const Library* library) {
           return is_excluded(library->shown, {exception.glob});
         });
}

// One of a module's alternative builds can be named too, and is then judged alone.
std::vector<Module> modules_for(const Requirement& requirement,
                                const std::vector<Module>& modules) {
  const auto is_named = [&](const std::string& name) {
    return requirement.module == name || requirement.module == "lib" + name;
  };
  std::vector<Module> found;
  for (const Module& module : modules) {
    if (requirement.exception != nullptr) {
      if (module.serves_gpus && applies_to(*requirement.exception, module)) found.push_back(module);
      continue;
    }
    if (requirement.module.empty() ? module.serves_gpus : is_named(module.name)) {
      found.push_back(module);
      continue;
    }
    if (requirement.module.empty()) continue;
    Module build{requirement.module, module.root, {}, module.kind};
    for (const Library* library : module.libraries) {
      const std::string name = module_name_of(os::file_name(library->path));
      if (!is_named(name)) continue;
      build.name = name;
      build.libraries.push_back(library);
    }
    if (!build.libraries.empty()) found.push_back(build);
  }
  return found;
}

Problem nothing_to_judge(const Requirement& requirement, const std::vector<Module>& modules) {
  Strings names;
  for (const Module& module : modules) {
    if (module.serves_gpus) append_unique(names, module.name);
  }
  std::string detail = "GPUs are required, and no library holds device code.";
  if (!requirement.module.empty()) {
    detail = fmt::format("{} is required, and no module has that name{}.", requirement.module,
                         names.empty() ? "" : ", only " + some_of(names));
  }
  return {"requirement-not-met", Severity::kError, detail};
}

class Checker {
 public:
  Checker(const Package& package, const std::vector<Module>& modules, const AuditOptions& options)
      : package_(package), modules_(modules), options_(options) {}

  void check(const Requirement& requirement, std::optional<Version> driver) {
    const std::optional<Arch>& arch = requirement.gpu.arch;
    Target target{.driver = driver, .simulated = true};
    if (arch) target.gpu = arch->capability;
    const std::string gpu = arch ? arch->folder() : "cpu";
    const std::vector<Module> judged = modules_for(requirement, modules_);
    if (judged.empty() && unmatched_.insert(requirement.module).second) {
      problems.push_back(nothing_to_judge(requirement, modules_));
    }
    for (const Module& module : judged) {
      if (requirement.module.empty() && has_own_requirement(module)) continue;
      const Choice choice = choose(package_, module, target);
      const std::string why = shortfall(choice, requirement.gpu, target, allows_partial(module));
      if (!why.empty()) fail_with(fmt::format("{} does not serve {}: {}.", module.name, gpu, why));
      for (const Choice& later : choice.later) {
        // Only the chosen variant is asked for a particular kind of image.
        const ListedGpu any_image{.arch = arch ? std::optional(Arch{arch->capability}) : arch};
        const std::string gap = shortfall(later, any_image, target, allows_partial(module));
        if (gap.empty()) continue;
        fail_with(fmt::format("{} does not serve {} with {}: {}.", module.name, gpu, later.ops_text,
                              gap));
      }
      for (const Library* library : choice.libraries()) check_nvidia_libraries(*library, target);
    }
    if (!requirement.module.empty()) return;
    // A library with no kernels of its own may still call NVIDIA's.
    for (const Module& module : modules_) {
      if (!module.serves_gpus && module.libraries.size() == 1 && !is_needed(*module.libraries[0]) &&
          !has_own_requirement(module)) {
        check_nvidia_libraries(*module.libraries[0], target);
      }
    }
  }

  std::vector<Problem> problems;

 private:
  void fail_with(const std::string& detail) {
    problems.push_back({"requirement-not-met", Severity::kError, detail});
  }

  bool has_own_requirement(const Module& module) const {
    return std::ranges::any_of(options_.exceptions, [&](const ModuleException& exception) {
      return exception.require && applies_to(exception, module);
    });
  }

  bool allows_partial(const Module& module) const {
    for (const ModuleException& exception : options_.exceptions) {
      if (exception.allow_partial && applies_to(exception, module)) return *exception.allow_partial;
    }
    return options_.allow_partial;
  }

  bool is_needed(const Library& library) {
    if (!needed_) {
      needed_.emplace();
      for (const Library& each : package_.libraries) {
        needed_->insert(each.bundled.begin(), each.bundled.end());
      }
    }
    return needed_->contains(&library);
  }

  void check_nvidia_libraries(const Library& user, const Target& target) {
    for (const Library* library : user.bundled) {
      if (!target.gpu || !library->is_nvidias() || !library->has_device_code() ||
          is_profiler(*library) || !checked_.emplace(library, *target.gpu).second) {
        continue;
      }
      if (const std::optional<Judgement> refusal = judge_nvidia_library(*library, target)) {
        fail_with(fmt::format("{} does not serve {}, as it needs {}, which {}.", user.shown,
                              target.short_text(), library->shown, refusal->detail));
      }
    }
  }

  const Package& package_;
  const std::vector<Module>& modules_;
  const AuditOptions& options_;
  std::set<std::string> unmatched_;
  std::optional<std::set<const Library*>> needed_;
  std::set<std::pair<const Library*, Version>> checked_;
};

}  // namespace

std::vector<Requirement> parse_requirements(const AuditOptions& options) {
  std::vector<Requirement> requirements;
  for (const std::string& text : options.require) {
    const size_t equals = text.find('=');
    const bool named = equals != std::string::npos;
    const std::string module(named ? trim(std::string_view(text).substr(0, equals)) : "");
    const std::vector<ListedGpu> gpus = parse_gpu_list(text.substr(equals + 1));
    if (gpus.empty() || (named && module.empty())) {
      fail(ARCHLOAD_INVALID_ARGUMENT,
           "--require {} is incomplete. Write it like sm80,sm90a or NAME=sm80,sm90a.",
           in_quotes(text));
    }
    for (const ListedGpu& gpu : gpus) requirements.push_back({module, gpu});
  }
  for (const ModuleException& exception : options.exceptions) {
    for (const ListedGpu& gpu : parse_gpu_list(join(exception.require.value_or(Strings{}), ","))) {
      requirements.push_back({exception.glob, gpu, &exception});
    }
  }
  return requirements;
}

std::vector<Problem> check_requirements(const Package& package, const std::vector<Module>& modules,
                                        const std::vector<Requirement>& requirements,
                                        const AuditOptions& options,
                                        std::optional<Version> driver) {
  Checker checker(package, modules, options);
  for (const Requirement& requirement : requirements) checker.check(requirement, driver);
  return std::move(checker.problems);
}

}  // namespace archload::host::audit
