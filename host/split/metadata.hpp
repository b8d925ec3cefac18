// A wheel's METADATA, and what splitting makes of it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace archload::host::splitting {

// The packs that each extra installs.
using Extras = std::vector<std::pair<std::string, Strings>>;

class Metadata {
 public:
  explicit Metadata(std::string text);

  // Empty if there is no such field.
  std::string name() const { return value_of("name"); }
  std::string version() const { return value_of("version"); }

  std::string of_host(const Strings& required_packs, const Extras& extras) const;
  std::string of_pack(const std::string& pack) const;

 private:
  struct Field {
    std::string key;  // in lower case
    std::string value;
    std::string lines;
  };

  std::string value_of(std::string_view key) const;

  std::vector<Field> fields_;
  std::string description_;  // with the empty line before it
};

}  // namespace archload::host::splitting
