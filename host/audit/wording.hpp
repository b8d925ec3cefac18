// Lists in a problem's detail.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host::audit {

// "a, b, c and 7 more"
inline std::string some_of(Strings names) {
  constexpr size_t kShown = 3;
  if (names.size() <= kShown + 1) return join(names, ", ");
  const size_t more = names.size() - kShown;
  names.resize(kShown);
  return join(names, ", ") + " and " + std::to_string(more) + " more";
}

}  // namespace archload::host::audit
