// A major and a minor: a compute capability, a CUDA version or a PTX ISA.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace archload::host {

struct Version {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Version&) const = default;

  std::string text() const { return std::to_string(major) + "." + std::to_string(minor); }

  // "12", "12.8" or "12.8.1".
  static std::optional<Version> parse(std::string_view text) {
    const std::vector<int> numbers = parse_dotted(text);
    if (numbers.empty() || numbers.size() > 3) return std::nullopt;
    return Version{numbers[0], numbers.size() > 1 ? numbers[1] : 0};
  }

  // CUDA's APIs give 12.8 as 12080.
  static Version from_cuda_number(int number) { return {number / 1000, number % 1000 / 10}; }
};

}  // namespace archload::host
