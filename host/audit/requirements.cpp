#include "audit/requirements.hpp"

#include <algorithm>
#include <functional>

#include "audit/library_names.hpp"
#include "audit/wording.hpp"
#include "base/error.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

bool has_image(const DeviceCode& code, const std::function<bool(const Image&)>& wanted) {
  return std::ranges::any_of(code.containers, [&](const Container& unit) {
    return !unit.link_stub && std::ranges::any_of(unit.images, wanted);
  });
}

// What a suffix or +PTX demands, if that is not there.
std::string lacking_image(const DeviceCode& code, const ListedGpu& gpu) {
  const Arch& arch = *gpu.arch;
  if (arch.suffix != 0 &&
      !has_image(code, [&](const Image& image) { return image.arch == arch; })) {
    return arch.text() + " image";
  }
  const auto is_its_ptx = [&](const Image& image) {
    return image.kind == ImageKind::kPtx && may_run(image, arch.capability) &&
           (image.arch.suffix == 0 || image.arch == arch);
  };
  return gpu.with_ptx && !has_image(code, is_its_ptx) ? "PTX for " + arch.text() : "";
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
    const Units units = count_units(code, target);
    return fmt::format(
        "{}, which serves it with {} of {} translation units (partial). --kernels "
        "names what is missing, and --allow-partial accepts it",
        gets, units.served, units.total);
  }
  if (choice.coverage == Coverage::kUnknown) {
    return fmt::format("{}, which has {} and may not serve it (unknown)", gets, images);
  }
  if (choice.coverage == Coverage::kNone) {
    return fmt::format("{}, which with its dependencies has only {}", gets, images);
  }
  const std::string lacking = lacking_image(code, gpu);
  return lacking.empty() ? "" : fmt::format("{}, which has no {}, only {}", gets, lacking, images);
}

// One of a module's alternative builds can be named too, and is then judged alone.
std::vector<Module> modules_for(const Requirement& requirement,
                                const std::vector<Module>& modules) {
  const auto is_named = [&](const std::string& name) {
    return requirement.module == name || requirement.module == "lib" + name;
  };
  std::vector<Module> found;
  for (const Module& module : modules) {
    if (requirement.module.empty() ? module.serves_gpus : is_named(module.name)) {
      found.push_back(module);
      continue;
    }
    Module build{requirement.module, module.root, {}, module.kind};
    for (const Library* library : module.libraries) {
      const std::string name = module_name_of(os::file_name(library->path));
      if (!is_named(name)) continue;
      build.name = name;
      build.libraries.push_back(library);
    }
    if (!requirement.module.empty() && !build.libraries.empty()) found.push_back(build);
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

}  // namespace

std::vector<Requirement> parse_requirements(const Strings& texts) {
  std::vector<Requirement> requirements;
  for (const std::string& text : texts) {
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
  return requirements;
}

std::vector<Problem> check_requirements(const Package& package, const std::vector<Module>& modules,
                                        const std::vector<Requirement>& requirements,
                                        const Terms& terms) {
  std::vector<Problem> problems;
  Strings unmatched;
  for (const Requirement& requirement : requirements) {
    const std::optional<Arch>& arch = requirement.gpu.arch;
    Target target{.driver = terms.driver};
    if (arch) target.gpu = arch->capability;
    const std::vector<Module> judged = modules_for(requirement, modules);
    for (const Module& module : judged) {
      const std::string why =
          shortfall(choose(package, module, target), requirement.gpu, target, terms.allow_partial);
      if (why.empty()) continue;
      problems.push_back({"requirement-not-met", Severity::kError,
                          fmt::format("{} does not serve {}: {}.", module.name,
                                      arch ? arch->folder() : "cpu", why)});
    }
    if (!judged.empty() || contains(unmatched, requirement.module)) continue;
    unmatched.push_back(requirement.module);
    problems.push_back(nothing_to_judge(requirement, modules));
  }
  return problems;
}

}  // namespace archload::host::audit
