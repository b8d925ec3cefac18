#include "load/plugin_loader.hpp"

#include "jit/jit.hpp"

namespace archload::host {

Judgement PluginLoader::try_source(const Candidate& source, const Demands& demands, Mode mode,
                                   const TryBuilt& try_built) {
  if (mode == Mode::kPredict) {
    return judge_source(demands.request, source, demands.target, try_built);
  }
  const Build build = load_source(demands.request, source, demands.target, try_built);
  failure_may_pass_ |= build.may_pass;
  if (build.judgement.ok() && !loaded_.empty()) loaded_.back().source_digest = build.source_digest;
  return build.judgement;
}

std::optional<Judgement> PluginLoader::load(const std::string& path, LibraryFacts&& facts,
                                            const Demands& demands) {
  const bool fast_math = facts.manifest->fast_math;
  Judgement failure;
  Variant* variant = Variant::load(path, std::move(facts), demands.request.site_packages, failure);
  if (variant == nullptr) return failure;
  try {
    loaded_.push_back({variant, device_ ? variant->state_for(*device_) : nullptr, fast_math});
    if (loaded_.size() == 1) failure_may_pass_ = false;
  } catch (const std::exception& error) {
    return Judgement{Verdict::kLoadFailed,
                     fmt::format("failed to initialise the device: {}", error.what())};
  }
  return std::nullopt;
}

}  // namespace archload::host
