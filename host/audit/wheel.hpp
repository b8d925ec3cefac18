// Taking the libraries out of a wheel, and reading what it promises.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/problem.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "os/interruption.hpp"

namespace archload::host::audit {

struct Wheel {
  std::string platform{};          // its tag, such as "manylinux_2_28_x86_64"
  std::string machine{};           // empty if the tag names none that we know
  std::optional<Version> glibc{};  // the oldest that the tag promises to run on
  Strings requirements{};          // the packages' names, in lower case and with `-` for `_`
  std::vector<Problem> problems{};
};

bool is_wheel(const std::string& path);

// Writes the libraries into `folder`, laid out as an installer would. Throws HostError.
Wheel unpack_wheel(const std::string& path, const std::string& folder,
                   const os::DeferredInterruption& interruption);

std::string normal_package_name(std::string_view name);

}  // namespace archload::host::audit
