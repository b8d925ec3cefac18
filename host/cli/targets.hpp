// What --gpu, --driver and --device mean.
#pragma once

#include "cli/commands.hpp"
#include "cuda/devices.hpp"
#include "cuda/names.hpp"

namespace archload::host::cli {

inline archload_device named_device(const PluginArgs& args) {
  return {args.device ? ARCHLOAD_DEVICE_CUDA : ARCHLOAD_DEVICE_ANY, args.device.value_or(0)};
}

// Nothing, unless --gpu or --driver was given.
inline std::optional<Target> simulation(const PluginArgs& args) {
  if (!args.gpu && !args.driver) return std::nullopt;
  std::optional<Version> driver;
  if (args.driver) driver = parse_driver(*args.driver);
  Target target =
      args.gpu ? simulated_target(*args.gpu, "") : target_of(named_device(args), Ask::kCuda);
  target.driver = driver;
  target.simulated = true;
  return target;
}

}  // namespace archload::host::cli
