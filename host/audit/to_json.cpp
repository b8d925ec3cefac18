#include "audit/to_json.hpp"

#include "audit/minimums.hpp"
#include "select/to_json.hpp"

namespace archload::host::audit {
namespace {

Json library_json(const Library& library, const std::vector<Target>& targets) {
  Json gpus = Json::object();
  for (const Target& target : targets) {
    if (target.gpu) gpus[target.short_text()] = coverage_name(own_coverage(library, target));
  }
  Json json = to_json(library.shown, library.facts);
  json["variant"] = string_or_null(library.variant);
  json["bytes"] = library.bytes;
  json["gpus"] = gpus;
  json["least_driver"] = version_or_null(least_driver_of(library));
  json["external"] = library.external;
  return json;
}

Json choice_json(const Choice& choice, const Target& target) {
  if (choice.library == nullptr) return nullptr;
  Json json{{"path", choice.library->shown}, {"variant", string_or_null(choice.library->variant)}};
  if (!target.gpu) return json;
  json["coverage"] = coverage_name(choice.coverage);
  json["least_driver"] = version_or_null(least_driver_for(*choice.library, *target.gpu));
  return json;
}

}  // namespace

Json audit_json(const Audit& audit) {
  Json files = Json::array();
  for (const Library& library : audit.package.libraries) {
    files.push_back(library_json(library, audit.targets));
  }
  Json selections = Json::array();
  for (const auto& [module, choices] : audit.selections) {
    Json gpus = Json::object();
    for (size_t index = 0; index < choices.size(); ++index) {
      const Target& target = audit.targets[index];
      gpus[target.short_text()] = choice_json(choices[index], target);
    }
    selections.push_back(
        {{"module", module.name}, {"root", audit.package.shown(module.root)}, {"gpus", gpus}});
  }
  return {{"files", files},
          {"selection", selections},
          {"least_driver", version_or_null(audit.least_driver)},
          {"least_glibc", version_or_null(audit.least_glibc)},
          {"images", to_json(audit.images)}};
}

}  // namespace archload::host::audit
