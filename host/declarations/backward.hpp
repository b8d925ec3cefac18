// How the arguments of a backward op match those of its op, which is by name.
#pragma once

#include <cstddef>
#include <vector>

namespace archload::host {

struct Schema;

struct BackwardArg {
  enum class Role {
    kSaved,     // the forward call's value
    kIncoming,  // an output's gradient
    kOutgoing,  // an input's gradient, which the backward op returns
    kDefault,
  };

  Role role = Role::kDefault;
  size_t position = 0;  // among the op's arguments
};

// One for each argument of `backward`. Throws HostError.
std::vector<BackwardArg> match_backward(const Schema& op, const Schema& backward);

}  // namespace archload::host
