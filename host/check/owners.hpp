// Which package installed a file, by pip's, conda's or dpkg's records.
#pragma once

#include <compare>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace archload::host::checking {

struct Owner {
  std::string name;
  std::string version;

  auto operator<=>(const Owner&) const = default;
};

bool is_record(const std::string& folder, const std::string& name);

// Gives `visit` each file that a record lists, by its absolute path. Nothing if it makes no sense.
std::optional<Owner> read_record(const std::string& path, std::string_view content,
                                 const std::function<void(const std::string&)>& visit);

}  // namespace archload::host::checking
