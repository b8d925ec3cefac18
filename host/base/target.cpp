#include "base/target.hpp"

#include <fmt/core.h>

namespace archload::host {

std::string Arch::text() const {
  std::string name = std::to_string(capability.major * 10 + capability.minor);
  if (suffix != 0) name += suffix;
  return name;
}

std::optional<Arch> Arch::from_folder(std::string_view name) {
  const std::optional<Arch> arch = parse(name);
  return arch && arch->folder() == name ? arch : std::nullopt;
}

std::optional<Arch> Arch::parse(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  std::string_view rest = lower;
  for (const std::string_view prefix : {"sm_", "sm-", "sm ", "sm", "compute_"}) {
    if (rest.starts_with(prefix)) {
      rest.remove_prefix(prefix.size());
      break;
    }
  }
  Arch arch;
  if (rest.ends_with('a') || rest.ends_with('f')) {
    arch.suffix = rest.back();
    rest.remove_suffix(1);
  }
  const std::vector<int> numbers = parse_dotted(rest);
  if (numbers.size() == 1) arch.capability = {numbers[0] / 10, numbers[0] % 10};
  if (numbers.size() == 2) arch.capability = {numbers[0], numbers[1]};
  // The lower bound also keeps "12", meant as 12.0, from being read as 1.2.
  const auto [major, minor] = arch.capability;
  if (major < 3 || major > 29 || minor > 9) return std::nullopt;
  return arch;
}

std::string Target::short_text() const { return gpu ? Arch{*gpu}.folder() : "cpu"; }

std::string Target::text() const {
  if (!gpu) return "the CPU";
  Strings traits;
  if (simulated) traits.emplace_back("simulated");
  if (!name.empty()) traits.push_back(name);
  if (driver) traits.push_back("driver for CUDA " + driver->text());
  return traits.empty() ? short_text() : fmt::format("{} ({})", short_text(), join(traits, ", "));
}

}  // namespace archload::host
