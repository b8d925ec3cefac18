// Structs that start with their size, and may come from a newer release.
#pragma once

#include <algorithm>

namespace archload::host {

// Zero is every new field's "as before". Anything else asks for what this host cannot do.
template <class Struct>
bool sets_unknown_field(const Struct& given) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(&given);
  return given.size > sizeof given &&
         std::any_of(bytes + sizeof given, bytes + given.size, [](auto byte) { return byte != 0; });
}

}  // namespace archload::host
