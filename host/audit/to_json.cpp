#include "audit/to_json.hpp"

#include "audit/minimums.hpp"
#include "images/kernels.hpp"
#include "select/to_json.hpp"

namespace archload::host::audit {
namespace {

Json kernels_json(const KernelTable& table, const std::vector<Target>& targets) {
  Json kernels = Json::array();
  for (const auto& [name, states] : table.kernels) {
    Json& kernel = kernels.emplace_back(Json{{"name", name}, {"family", kernel_family(name)}});
    kernel["has_body"] = !table.without_body.contains(name);
    for (const KernelState state :
         {KernelState::kMissing, KernelState::kEmpty, KernelState::kUnknown}) {
      Json& gpus = kernel[kernel_state_name(state)] = Json::array();
      for (size_t index = 0; index < targets.size(); ++index) {
        if (targets[index].gpu && states[index] == state)
          gpus.push_back(targets[index].short_text());
      }
    }
  }
  return kernels;
}

Json library_json(const Audit& audit, const Library& library) {
  const DeviceCode& code = library.code();
  Json gpus = Json::object();
  Json served = Json::object();
  Strings users;
  size_t units = 0;
  for (size_t index = 0; index < audit.targets.size(); ++index) {
    const Target& target = audit.targets[index];
    if (!target.gpu) continue;
    const Units counted = count_units(code, target);
    gpus[target.short_text()] = coverage_name(own_coverage(library, target));
    served[target.short_text()] = counted.served;
    units = counted.total;
    if (audit.uses(index, library)) users.push_back(target.short_text());
  }
  Json json = contents_json(library);
  json["variant"] = string_or_null(library.variant);
  json["bytes"] = library.bytes;
  json["gpus"] = gpus;
  json["units"] = units;
  json["units_served"] = served;
  json["used_by"] = users;
  json["least_driver"] = version_or_null(least_driver_of(library));
  json["external"] = library.external;
  if (library.kernel_table) json["kernels"] = kernels_json(*library.kernel_table, audit.targets);
  return json;
}

Json choice_json(const Choice& choice, const Target& target) {
  if (choice.library == nullptr) return nullptr;
  Json json{{"path", choice.library->shown}, {"variant", string_or_null(choice.library->variant)}};
  if (choice.library->facts.manifest) json["ops"] = choice.ops;
  for (const Choice& later : choice.later) json["later"].push_back(choice_json(later, target));
  if (!choice.lacking_ops.empty()) json["lacking_ops"] = choice.lacking_ops;
  if (!target.gpu) return json;
  json["coverage"] = coverage_name(choice.coverage);
  json["least_driver"] = version_or_null(least_driver_for(*choice.library, *target.gpu));
  return json;
}

}  // namespace

Json contents_json(const Library& library) {
  Json json = to_json(library.shown, library.facts);
  json["kind"] = file_kind_name(library.kind);
  json["embedded_images"] = to_json(group_images({library.embedded}));
  for (const LooseFile& file : library.loose_files) {
    json["loose_files"].push_back({{"path", file.shown}, {"images", to_json(file.images)}});
  }
  return json;
}

Json audit_json(const Audit& audit) {
  Json files = Json::array();
  for (const Library& library : audit.package.libraries) {
    files.push_back(library_json(audit, library));
  }
  Json selections = Json::array();
  for (const auto& [module, choices] : audit.selections) {
    Json gpus = Json::object();
    for (size_t index = 0; index < choices.size(); ++index) {
      const Target& target = audit.targets[index];
      gpus[target.short_text()] = choice_json(choices[index], target);
    }
    selections.push_back({{"module", module.name},
                          {"root", audit.package.shown(module.root)},
                          {"tag", string_or_null(module.tag)},
                          {"gpus", gpus}});
  }
  return {{"files", files},
          {"selection", selections},
          {"least_driver", version_or_null(audit.least_driver)},
          {"least_glibc", version_or_null(audit.least_glibc)},
          {"images", to_json(audit.images)},
          {"size",
           {{"never_used", audit.waste.never_used}, {"uncompressed", audit.waste.uncompressed}}}};
}

}  // namespace archload::host::audit
