#include "load/plugin.hpp"

#include "jit/digest.hpp"
#include "os/log.hpp"
#include "select/search.hpp"
#include "select/selection.hpp"

namespace archload::host {
namespace {

archload_device device_for(archload_device asked, const Target& target) {
  if (!target.gpu) return {ARCHLOAD_DEVICE_CPU, 0};
  return {ARCHLOAD_DEVICE_CUDA, asked.type == ARCHLOAD_DEVICE_ANY ? 0 : asked.index};
}

}  // namespace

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
  if (loaded->variant == nullptr) throw SelectionError(loaded->report);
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
  warn_once(*report);
  auto loaded = std::make_unique<Loaded>(loader.loaded().empty() ? Loaded{} : loader.loaded()[0]);
  loaded->report = std::move(report);
  loaded->failure_may_pass = loaded->variant == nullptr && loader.failure_may_pass();
  return loaded;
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
    if (loaded != nullptr && loaded->variant != nullptr) append_unique(in_use, loaded->variant);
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

std::vector<Schema> Plugin::declared_ops() {
  std::vector<Schema> ops;
  for_each_compiled([&](const Candidate&, const Manifest& manifest) {
    for (const Schema& op : manifest.ops) {
      if (find_op(ops, op.name) == nullptr) ops.push_back(op);
    }
  });
  return ops.empty() ? load({ARCHLOAD_DEVICE_ANY, 0}).variant->ops() : ops;
}

std::string Plugin::fingerprint() {
  Strings parts;
  for_each_compiled([&](const Candidate& candidate, const Manifest&) {
    parts.push_back(candidate.variant + " " + Variant::digest_of_code(candidate.path));
  });
  if (parts.empty()) parts.push_back(load({ARCHLOAD_DEVICE_ANY, 0}).source_digest);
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
