// Comparing a rewritten library with its original. It knows nothing of how that was done.
#pragma once

#include <stdexcept>

#include "rewrite/layout.hpp"

namespace archload::host::rewrite {

// The message says how the two differ.
class FailedCheck : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw FailedCheck(otherwise);
}

// All but the entries of their containers must load the same. `after` may need one more library.
void check_outside_entries(const Layout& before, const Layout& after,
                           const std::string& also_needed = "");

bool is_same_container(const Layout& before, const Layout& after, size_t slot);

}  // namespace archload::host::rewrite
