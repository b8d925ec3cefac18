#include "load/plugin.hpp"

#include "declarations/namesakes.hpp"
#include "jit/digest.hpp"
#include "os/log.hpp"
#include "select/search.hpp"
#include "select/selection.hpp"
#include "select/source_text.hpp"

namespace archload::host {
namespace {

archload_device device_for(archload_device asked, const Target& target) {
  if (!target.gpu) return {ARCHLOAD_DEVICE_CPU, 0};
  return {ARCHLOAD_DEVICE_CUDA, asked.type == ARCHLOAD_DEVICE_ANY ? 0 : asked.index};
}

// A load that is not remembered must not serve calls either, or ops would come and go.
void fail_for_unbuilt_source(Report& report) {
  for (const Candidate& source : report.candidates) {
    if (source.judgement.verdict != Verdict::kBuildFailed) continue;
    report.obstacle =
        fmt::format("{} {}. {}", source.path, source.judgement.detail, source.judgement.remedy);
    report.obstacle_status = ARCHLOAD_UNUSABLE;
  }
}

}  // namespace

std::vector<Schema> Loaded::ops() const {
  std::vector<Schema> all;
  for (const LoadedVariant& loaded : variants) merge_ops(all, loaded.variant->ops());
  return all;
}

const Loaded& Plugin::load(archload_device device) {
  device = canonical_device(device);
  const size_t known_slot = slot_of(device);
  const Loaded* loaded = known_slot < kDeviceSlots ? slots_[known_slot].load() : nullptr;
  if (loaded == nullptr) {
    Target target;
    try {
      target = target_of(device, Ask::kCuda);
    } catch (const HostError& error) {
      throw SelectionError(std::make_shared<Report>(no_such_device(error)));
    }
    device = device_for(device, target);
    if (slot_of(device) >= kDeviceSlots) {
      fail(ARCHLOAD_NO_SUCH_DEVICE, "{} is beyond the {} GPUs that archload can use",
           device_text(device), kDeviceSlots - 1);
    }
    std::atomic<const Loaded*>& slot = slots_[slot_of(device)];
    const os::Turn turn(loading_);
    if (slot == nullptr) {
      std::unique_ptr<Loaded> fresh = select_and_load(device, target);
      if (fresh->failure_may_pass) throw SelectionError(fresh->report);
      const std::lock_guard lock(mutex_);
      if (slot == nullptr) slot = owned_.emplace_back(std::move(fresh)).get();
    }
    loaded = slot;
  }
  if (loaded->variants.empty()) throw SelectionError(loaded->report);
  return *loaded;
}

Loaded Plugin::load_simulated(const Target& target) {
  const os::Turn turn(loading_);
  return *select_and_load(std::nullopt, target);
}

std::unique_ptr<Loaded> Plugin::select_and_load(std::optional<archload_device> device,
                                                const Target& target) {
  PluginLoader loader(schemas_in_use(), device);
  auto report = std::make_shared<Report>(select(request_, loader, host_, target, Mode::kLoadFirst));
  if (loader.failure_may_pass()) {
    if (report->chosen() != nullptr) fail_for_unbuilt_source(*report);
    return std::make_unique<Loaded>(Loaded{std::move(report), {}, true});
  }
  warn_once(*report);
  return std::make_unique<Loaded>(Loaded{std::move(report), loader.loaded()});
}

// Eight identical GPUs give one warning.
void Plugin::warn_once(const Report& report) {
  for (const std::string& warning : report.warnings()) {
    {
      const std::lock_guard lock(mutex_);
      if (contains(warnings_given_, warning)) continue;
      warnings_given_.push_back(warning);
    }
    log_warning("{}", warning);
  }
}

std::vector<Schema> Plugin::schemas_in_use() const {
  std::vector<const Variant*> in_use;
  for (const Loaded* loaded : slots_) {
    if (loaded == nullptr) continue;
    for (const LoadedVariant& each : loaded->variants) append_unique(in_use, each.variant);
  }
  std::vector<Schema> schemas;
  for (const Variant* variant : in_use) {
    schemas.insert(schemas.end(), variant->ops().begin(), variant->ops().end());
  }
  return schemas;
}

Report Plugin::no_such_device(const HostError& error) const {
  return {.plugin = request_.name, .obstacle = error.what(), .obstacle_status = error.status()};
}

Report Plugin::outcome(archload_device device, Ask ask) {
  device = canonical_device(device);
  Target target;
  try {
    target = target_of(device, ask);
  } catch (const HostError& error) {
    return no_such_device(error);
  }
  const size_t slot = slot_of(device_for(device, target));
  const Loaded* loaded = slot < kDeviceSlots ? slots_[slot].load() : nullptr;
  if (loaded == nullptr) {
    PluginLoader loader(schemas_in_use());
    return select(request_, loader, host_, target, Mode::kPredict);
  }
  Report report = *loaded->report;
  report.target = std::move(target);
  return report;
}

Report Plugin::report(archload_device device, Ask ask) {
  return with_untried(outcome(device, ask));
}

Report Plugin::with_untried(Report report) const {
  add_untried(request_, PluginLoader(), host_, report);
  return report;
}

Report Plugin::explain(const Target& target) const {
  PluginLoader loader;
  return with_untried(select(request_, loader, host_, target, Mode::kPredict));
}

template <class Visit>
void Plugin::for_each_compiled(Visit visit) const {
  // For the CPU, the tiers between them reach every variant folder.
  search(request_, PluginLoader(), host_, Target{}, [&](const Candidate& candidate) {
    if (candidate.tier == Tier::kSource || request_.disabled) return false;
    const std::optional<Manifest> manifest = Variant::facts_of(candidate.path).manifest;
    if (manifest && manifest->name == request_.name) visit(candidate, *manifest);
    return true;
  });
}

std::pair<archload_device, Report> Plugin::device_to_build_for() {
  const archload_device usual{ARCHLOAD_DEVICE_ANY, 0};
  Report report = outcome(usual, Ask::kWithoutInitIfCertain);
  if (report.chosen() == nullptr) {
    Report on_cpu = outcome(cpu(), Ask::kWithoutInitIfCertain);
    if (on_cpu.chosen() != nullptr) return {cpu(), std::move(on_cpu)};
  }
  return {usual, std::move(report)};
}

const Loaded* Plugin::load_if_from_source() {
  const auto [device, report] = device_to_build_for();
  const bool builds = report.chosen() != nullptr && report.in_use().back()->tier == Tier::kSource;
  return builds ? &load(device) : nullptr;
}

std::vector<Schema> Plugin::declared_ops() {
  std::vector<Schema> ops;
  for_each_compiled(
      [&](const Candidate&, const Manifest& manifest) { merge_ops(ops, manifest.ops); });
  if (ops.empty()) return load(device_to_build_for().first).ops();
  const auto names_more_ops = [&](const std::string& source) {
    return std::ranges::any_of(ops_in_source(source),
                               [&](const auto& name) { return find_op(ops, name) == nullptr; });
  };
  if (std::ranges::any_of(sources_under_roots(request_), names_more_ops)) {
    if (const Loaded* loaded = load_if_from_source()) merge_ops(ops, loaded->ops());
  }
  return ops;
}

std::string Plugin::fingerprint() {
  Strings parts;
  for_each_compiled([&](const Candidate& candidate, const Manifest&) {
    parts.push_back(candidate.variant + " " + Variant::digest_of_code(candidate.path));
  });
  const bool may_search_source = request_.jit && request_.sources.files.empty();
  const Strings sources = may_search_source ? sources_under_roots(request_) : Strings{};
  const Loaded* built = parts.empty()     ? &load(device_to_build_for().first)
                        : sources.empty() ? nullptr
                                          : load_if_from_source();
  // Only a build tells which headers count. The text stands for what other devices would build.
  for (const LoadedVariant& each :
       built != nullptr ? built->variants : std::vector<LoadedVariant>{}) {
    parts.push_back(each.source_digest);
  }
  for (const std::string& source : sources) {
    for (const std::string& file : files_of_source(source)) parts.push_back(digest_of_file(file));
  }
  parts.push_back(fmt::format("{} {} {} {}", request_.precise, request_.strict, request_.variant,
                              join(request_.required_ops, ",")));
  return digest_of(join(parts, "\n"));
}

const Op& Plugin::op(const std::string& name) {
  if (!is_identifier(name)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not an op's name.", in_quotes(name));
  }
  const std::lock_guard lock(mutex_);
  return ops_.try_emplace(name, *this, name).first->second;
}

}  // namespace archload::host
