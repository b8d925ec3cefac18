// GPU architectures, and the target that candidates are judged for.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "base/version.hpp"

namespace archload::host {

struct Arch {
  Version capability;
  char suffix = 0;  // 'a', 'f' or none

  auto operator<=>(const Arch&) const = default;

  std::string text() const;  // "90a"
  std::string folder() const { return "sm" + text(); }

  // Exactly a variant folder's name, such as "sm90a".
  static std::optional<Arch> from_folder(std::string_view name);
  // As people type it: "sm90", "SM_90a", "90", "9.0".
  static std::optional<Arch> parse(std::string_view text);
};

inline bool is_variant_folder(std::string_view name) {
  return name == "generic" || Arch::from_folder(name).has_value();
}

struct Target {
  std::optional<Version> gpu{};     // none: the CPU
  std::optional<Version> driver{};  // the newest CUDA that it runs; none: new enough
  bool simulated = false;
  std::string name{};  // the GPU's
  std::string note{};  // a sentence for reports, such as why no GPU can be used

  std::string short_text() const;  // "sm90" or "cpu"
  std::string text() const;        // "sm90 (NVIDIA H100, driver for CUDA 13.0)"
};

}  // namespace archload::host
