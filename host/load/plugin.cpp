#include "load/plugin.hpp"

#include "base/log.hpp"
#include "jit/jit.hpp"
#include "select/search.hpp"
#include "select/selection.hpp"

namespace archload::host {
namespace {

archload_device device_for(archload_device asked, const Target& target) {
  if (!target.gpu) return {ARCHLOAD_DEVICE_CPU, 0};
  return {ARCHLOAD_DEVICE_CUDA, asked.type == ARCHLOAD_DEVICE_ANY ? 0 : asked.index};
}

}  // namespace

Judgement load_file(const std::string& path, const Candidate& candidate, const Demands& demands,
                    std::optional<archload_device> device, Loaded& loaded) {
  const LibraryFacts facts = Variant::facts_of(path);
  Judgement judgement = judge(facts, candidate, demands);
  if (!judgement.ok()) return judgement;
  Variant* variant = Variant::load(path, facts, demands.request.site_packages, judgement);
  if (variant == nullptr) return judgement;
  try {
    if (device) loaded.state = variant->state_for(*device);
  } catch (const std::exception& error) {
    return {Verdict::kLoadFailed, fmt::format("failed to initialise the device: {}", error.what())};
  }
  loaded.variant = variant;
  return judgement;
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
    const std::lock_guard lock(load_mutex_);
    if (slot == nullptr) slot = owned_.emplace_back(select_and_load(device, target)).get();
    loaded = slot;
  }
  if (loaded->variant == nullptr) throw SelectionError(loaded->report);
  return *loaded;
}

Loaded Plugin::load_simulated(const Target& target) {
  const std::lock_guard lock(load_mutex_);
  return *select_and_load(std::nullopt, target);
}

std::unique_ptr<Loaded> Plugin::select_and_load(std::optional<archload_device> device,
                                                const Target& target) {
  auto loaded = std::make_unique<Loaded>();
  const Demands demands = demands_for(target);
  loaded->report =
      std::make_shared<Report>(select(request_, target, [&](const Candidate& candidate) {
        if (candidate.tier != Tier::kSource) {
          return load_file(candidate.path, candidate, demands, device, *loaded);
        }
        const Build build = build_source(request_, candidate, target);
        if (!build.judgement.ok()) return build.judgement;
        return load_file(build.library, candidate, demands, device, *loaded);
      }));
  warn_of_fallback(*loaded->report);
  return loaded;
}

// Eight identical GPUs give one warning.
void Plugin::warn_of_fallback(const Report& report) {
  const std::string warning = report.fallback_warning();
  if (warning.empty() || contains(warnings_given_, warning)) return;
  warnings_given_.push_back(warning);
  log_warning("{}", warning);
}

Demands Plugin::demands_for(const Target& target) const {
  Demands demands{request_, target};
  std::vector<const Variant*> in_use;
  for (const Loaded* loaded : slots_) {
    if (loaded != nullptr && loaded->variant != nullptr) append_unique(in_use, loaded->variant);
  }
  for (const Variant* variant : in_use) {
    const std::vector<Schema>& ops = variant->ops();
    demands.schemas_in_use.insert(demands.schemas_in_use.end(), ops.begin(), ops.end());
  }
  return demands;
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
  if (loaded == nullptr) return predict(demands_for(target));
  Report report = *loaded->report;
  report.target = std::move(target);
  return report;
}

Report Plugin::report(archload_device device, Ask ask) {
  Report report = outcome(device, ask);
  add_untried(request_, report);
  return report;
}

Report Plugin::explain(const Target& target) const {
  Report report = predict({request_, target});
  add_untried(request_, report);
  return report;
}

std::vector<Schema> Plugin::declared_ops() {
  std::vector<Schema> ops;
  // For the CPU, the tiers between them reach every variant folder.
  search(request_, Target{}, [&](const Candidate& candidate) {
    if (candidate.tier == Tier::kSource || request_.disabled) return false;
    const std::optional<Manifest> manifest = Variant::facts_of(candidate.path).manifest;
    if (!manifest || manifest->name != request_.name) return true;
    for (const Schema& op : manifest->ops) {
      if (find_op(ops, op.name) == nullptr) ops.push_back(op);
    }
    return true;
  });
  return ops.empty() ? load({ARCHLOAD_DEVICE_ANY, 0}).variant->ops() : ops;
}

const Op& Plugin::op(const std::string& name) {
  if (!is_identifier(name)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not an op's name.", in_quotes(name));
  }
  const std::lock_guard lock(ops_mutex_);
  return ops_.try_emplace(name, *this, name).first->second;
}

}  // namespace archload::host
