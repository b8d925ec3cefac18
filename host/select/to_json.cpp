#include "select/to_json.hpp"

namespace archload::host {
namespace {

Json manifest_json(const Manifest& manifest) {
  Json json{{"name", manifest.name}, {"version", manifest.version}, {"abi", manifest.abi}};
  if (!manifest.abi_is_served()) return json;
  json["math"] = manifest.math();
  json["cuda"] = version_or_null(manifest.cuda);
  json["cpu"] = manifest.has_cpu_code;
  json["ops"] = to_json(manifest.ops);
  return json;
}

}  // namespace

Json to_json(const Report& report) {
  Json candidates = Json::array();
  for (const Candidate& candidate : report.candidates) {
    const Judgement& judgement = candidate.judgement;
    candidates.push_back(
        {{"path", candidate.path},
         {"variant", string_or_null(candidate.variant)},
         {"tier", tier_name(candidate.tier)},
         {"verdict", verdict_name(judgement.verdict)},
         {"detail", judgement.detail + (judgement.output.empty() ? "" : "\n" + judgement.output)},
         {"remedy", string_or_null(judgement.remedy)},
         {"ops", judgement.ok() ? candidate.ops : Strings{}}});
  }
  const Target& target = report.target;
  const Json target_json{{"capability", version_or_null(target.gpu)},
                         {"driver", version_or_null(target.driver)},
                         {"name", string_or_null(target.name)},
                         {"simulated", target.simulated},
                         {"note", string_or_null(target.note)}};
  const Candidate* chosen = report.chosen();
  return {{"plugin", report.plugin},
          {"target", report.obstacle_status == ARCHLOAD_NO_SUCH_DEVICE ? Json() : target_json},
          {"chosen", chosen != nullptr ? Json(chosen->path) : Json()},
          {"error", chosen != nullptr ? Json() : Json(report.headline())},
          {"notes", report.notes},
          {"candidates", candidates},
          {"searched", report.searched}};
}

Json to_json(const std::vector<Schema>& ops) {
  Json json = Json::array();
  for (const Schema& op : ops) json.push_back({{"name", op.name}, {"schema", op.text}});
  return json;
}

Json to_json(const std::vector<ImageGroup>& images) {
  Json json = Json::array();
  for (const ImageGroup& group : images) {
    json.push_back({{"kind", image_kind_name(group.kind)},
                    {"arch", group.arch.text()},
                    {"count", group.count},
                    {"bytes", group.bytes}});
  }
  return json;
}

Json to_json(const std::string& path, const LibraryFacts& facts) {
  const Linkage& linkage = facts.linkage;
  return {{"path", path},
          {"machine", facts.machine},
          {"soname", string_or_null(linkage.soname)},
          {"needed", linkage.needed},
          {"rpath", linkage.rpath},
          {"runpath", linkage.runpath},
          {"glibc", string_or_null(newest_needed(linkage, "GLIBC_"))},
          {"glibcxx", string_or_null(newest_needed(linkage, "GLIBCXX_"))},
          {"manifest", facts.manifest ? manifest_json(*facts.manifest) : Json()},
          {"manifest_problem", string_or_null(facts.manifest_problem)},
          {"images", to_json(group_images(facts.code))}};
}

}  // namespace archload::host
