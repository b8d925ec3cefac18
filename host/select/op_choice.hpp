// Which ops the candidates so far have settled, and so what a later one could add.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/verdict.hpp"
#include "declarations/manifest.hpp"

namespace archload::host {

class OpChoice {
 public:
  explicit OpChoice(bool for_gpu) : for_gpu_(for_gpu) {}

  // Those that no candidate has yet, or that all of them may decline.
  Strings wanted_from(const Manifest& manifest) const;
  // As far as its text tells.
  Strings wanted_from_source(const std::string& candidate) const;

  // Why it cannot be part of one plugin with them.
  std::optional<Judgement> conflict_with(const Manifest& manifest) const;

  void add(const Manifest& manifest);

 private:
  Strings wanted_among(Strings names) const;
  bool can_call(const Schema& op) const {
    return op.unreadable.empty() && (for_gpu_ || !op.gpu_only);
  }

  bool for_gpu_;
  std::map<std::string, Schema> asked_last_;
};

}  // namespace archload::host
