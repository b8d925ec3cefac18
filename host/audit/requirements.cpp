#include "audit/requirements.hpp"

#include "audit/wording.hpp"
#include "base/error.hpp"

namespace archload::host::audit {
namespace {

bool has_image(const Library& library, const Arch& arch) {
  const DeviceCode code = code_behind(library);
  return std::any_of(code.containers.begin(), code.containers.end(), [&](const Container& unit) {
    return !unit.link_stub && std::any_of(unit.images.begin(), unit.images.end(),
                                          [&](const Image& image) { return image.arch == arch; });
  });
}

// Empty if the requirement is met.
std::string shortfall(const Choice& choice, const std::optional<Arch>& arch) {
  if (choice.library == nullptr) return choice.refusal;
  if (!arch) return "";
  const std::string gets = "it would get " + choice.library->shown;
  const std::string images = describe_images(code_behind(*choice.library));
  switch (choice.coverage) {
    case Coverage::kPartial:
      return gets + ", which serves it only in part (partial)";
    case Coverage::kUnknown:
      return fmt::format("{}, which has {} and may not serve it (unknown)", gets, images);
    case Coverage::kNone:
      return fmt::format("{}, which with its dependencies has only {}", gets, images);
    default:
      if (arch->suffix == 0 || has_image(*choice.library, *arch)) return "";
      return fmt::format("{}, which has no {} image, only {}", gets, arch->text(), images);
  }
}

bool applies(const Requirement& requirement, const Module& module) {
  if (requirement.module.empty()) return module.serves_gpus;
  return requirement.module == module.name || requirement.module == "lib" + module.name;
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
    const Strings gpus = split_list(text.substr(equals + 1), ",");
    if (gpus.empty() || (named && module.empty())) {
      fail(ARCHLOAD_INVALID_ARGUMENT,
           "--require {} is incomplete. Write it like sm80,sm90a or NAME=sm80,sm90a.",
           in_quotes(text));
    }
    for (const std::string& gpu : gpus) {
      const bool is_gpu = simulated_target(gpu, "").gpu.has_value();
      requirements.push_back({module, is_gpu ? Arch::parse(gpu) : std::nullopt});
    }
  }
  return requirements;
}

std::vector<Problem> check_requirements(const Package& package, const std::vector<Module>& modules,
                                        const std::vector<Requirement>& requirements,
                                        std::optional<Version> driver) {
  std::vector<Problem> problems;
  Strings unmatched;
  for (const Requirement& requirement : requirements) {
    Target target{.driver = driver};
    if (requirement.arch) target.gpu = requirement.arch->capability;
    bool matched = false;
    for (const Module& module : modules) {
      if (!applies(requirement, module)) continue;
      matched = true;
      const std::string why = shortfall(choose(package, module, target), requirement.arch);
      if (why.empty()) continue;
      problems.push_back({"requirement-not-met", Severity::kError,
                          fmt::format("{} does not serve {}: {}.", module.name,
                                      requirement.arch ? requirement.arch->folder() : "cpu", why)});
    }
    if (matched || contains(unmatched, requirement.module)) continue;
    unmatched.push_back(requirement.module);
    problems.push_back(nothing_to_judge(requirement, modules));
  }
  return problems;
}

}  // namespace archload::host::audit
