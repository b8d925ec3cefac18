// What a plugin says about itself in its manifest section.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "base/version.hpp"
#include "declarations/schema.hpp"

namespace archload::host {

struct Manifest {
  std::string name;
  std::string version;
  int abi = 0;
  // The rest is read only for an ABI that this host serves.
  bool fast_math = false;
  bool has_cpu_code = false;
  std::optional<Version> cuda;  // none: built without CUDA
  std::vector<Schema> ops;      // by name

  bool abi_is_served() const;
  // Why this host cannot load it, as "has ..."; empty if it can.
  std::string unmet_need() const;
  const char* math() const { return fast_math ? "fast" : "precise"; }
};

// Throws HostError.
Manifest parse_manifest(std::string_view section);

// Null if there is none of that name.
const Schema* find_op(const std::vector<Schema>& ops, std::string_view name);
Strings op_names(const std::vector<Schema>& ops);

}  // namespace archload::host
