// Wheel variants: a labelled wheel for each architecture, and the file from which uv picks one.
#include "audit/limits.hpp"
#include "audit/minimums.hpp"
#include "base/json.hpp"
#include "os/output_file.hpp"
#include "slim/wheel.hpp"

namespace archload::host::slim {
namespace {

// uv gives a GPU the label with the highest minor version of its major that is not above its own.
Gpus gpus_that_take(Version label, const std::set<Version>& labels) {
  Gpus gpus{label};
  for (Version gpu = label; ++gpu.minor <= 9 && !labels.contains(gpu);) gpus.push_back(gpu);
  return gpus;
}

// One for all labels, since uv would prefer a label with a higher one to a better architecture.
Version least_driver_of_all(const WheelFile& wheel) {
  Version least{11, 0};  // the lowest that uv knows
  for (const audit::Library& library : wheel.libraries) {
    least = std::max(least, audit::least_driver_of(library).value_or(least));
  }
  return least;
}

Json variants_file(const std::set<Version>& labels, Version driver) {
  Json variants = Json::object();
  for (const Version label : labels) {
    variants[Arch{label}.folder()]["nvidia"] = {
        {"cuda_version_lower_bound", Json::array({driver.text()})},
        {"sm_arch", Json::array({Arch{label}.text() + "_real"})}};
  }
  Json json;
  json["$schema"] = "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json";
  json["default-priorities"]["namespace"] = Json::array({"nvidia"});
  json["providers"]["nvidia"] = {
      {"requires", Json::array({"nvidia-variant-provider"})},
      {"plugin-api", "nvidia_variant_provider.plugin:NvidiaVariantPlugin"}};
  json["variants"] = variants;
  return json;
}

// The wheels of one release, for several Pythons or processors, share that file.
Json with_earlier_labels(const Job& job, Json index, const std::string& path) {
  if (!os::identify(path)) return index;
  try {
    const Json earlier = Json::parse(os::read_file(path, audit::limits::kMetadataBytes));
    for (const auto& [label, properties] : earlier.at("variants").items()) {
      if (index["variants"].value(label, properties) != properties) {
        job.refuse(fmt::format("{} gives the label {} another meaning", path, label));
      }
      index["variants"][label] = properties;
    }
    if (earlier.at("providers") != index["providers"]) job.refuse(path + " has other providers");
  } catch (const Json::exception&) {
    job.refuse(path + " is there already, and is not a list of variants");
  } catch (const os::UnreadableFile& error) {
    job.refuse(path + " " + error.what());
  }
  return index;
}

}  // namespace

Outcome slim_to_variants(const Job& job) {
  const NewFolders folders(job.destination);
  Staging staging(job.destination);
  WheelFile wheel(job, staging);
  const Strings fields = wheel.name_fields();
  std::set<Version> labels;
  for (const audit::Library& library : wheel.libraries) {
    if (audit::is_excluded(library.shown, job.options.excluded)) continue;
    if (rewrite::reason_to_leave_whole(library.facts).empty()) {
      labels.merge(rewrite::capabilities_with_sass(library.facts.code));
    }
  }
  require_sound(job, wheel.libraries, job.options.excluded);
  if (labels.empty()) job.refuse("it holds no SASS that can be slimmed, and so gets no label");

  const auto path_of = [&](const std::string& ending) {
    return os::join_path(job.destination, join(fields, "-") + ending + ".whl");
  };
  const bool has_plain = os::same_content(job.input, path_of(""));
  if (!has_plain) require_absent(path_of(""));
  for (const Version label : labels) require_absent(path_of("-" + Arch{label}.folder()));
  const Version driver = least_driver_of_all(wheel);
  const std::string index_path =
      os::join_path(job.destination, fmt::format("{}-{}-variants.json", fields[0], fields[1]));
  const std::string index = staging.new_file(
      to_text(with_earlier_labels(job, variants_file(labels, driver), index_path)) + "\n");

  Outcome outcome{.gpus = {labels.begin(), labels.end()},
                  .output = job.destination,
                  .before = wheel.size(),
                  .notes = wheel.notes};
  Notes notes;
  std::map<std::string, std::string> files;
  for (const Version label : labels) {
    Job own = job;
    own.gpus = gpus_that_take(label, labels);
    const WheelFiles added{{wheel.dist_info + "variant.json",
                            staging.new_file(to_text(variants_file({label}, driver)) + "\n")}};
    const StagedWheel staged = stage_slimmed(own, wheel, added, staging, notes).staged;
    const std::string path = path_of("-" + Arch{label}.folder());
    files[path] = staged.path;
    outcome.variants.push_back({path, staged.size});
    outcome.after = std::max(outcome.after, staged.size);
  }
  if (!has_plain) {
    const std::string& copy = files[path_of("")] = staging.new_path();
    job.write(FileBytes(job.input), copy, "Copying");
    os::copy_permissions(job.input, copy);
    if (!os::same_content(job.input, copy))
      job.refuse("its copy did not read back as it was written");
  }
  outcome.variants.push_back({path_of(""), wheel.size()});
  outcome.variants.push_back({index_path, FileBytes(index).size()});
  notes.append_to(outcome.notes);
  wheel.close();
  os::flush_to_disk(index);
  job.publish_new(files);
  os::replace_file(index, index_path);
  return outcome;
}

}  // namespace archload::host::slim
