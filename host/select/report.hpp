// Every candidate in order, each with its verdict, and the one chosen.
#pragma once

#include <archload/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/target.hpp"
#include "base/verdict.hpp"

namespace archload::host {

enum class Tier { kArch, kGeneric, kSystem, kRescue, kSource };

constexpr const char* tier_name(Tier tier) {
  constexpr const char* kNames[] = {"arch", "generic", "system", "rescue", "source"};
  return kNames[static_cast<int>(tier)];
}

struct Candidate {
  std::string path{};
  std::string variant{};  // its folder's name; empty outside a variant folder
  Tier tier = Tier::kArch;
  Judgement judgement{};
  // The ops whose calls reach it. If it comes after the chosen one and is not ok, those that would.
  Strings ops{};

  // Ruled out by the caller's options or the environment, which is not a failure.
  bool excluded() const;
  bool failed() const { return !judgement.ok() && !excluded(); }
};

struct Report {
  std::string plugin{};
  Target target{};
  std::vector<Candidate> candidates{};
  Strings searched{};
  std::string forced_variant{};
  Strings notes{};          // sentences that a user should see, whatever the outcome
  std::string near_miss{};  // why nothing was found, if that can be told
  // Set when there was no point in searching, such as a device that doesn't exist.
  std::string obstacle{};
  archload_status obstacle_status = ARCHLOAD_OK;

  const Candidate* chosen() const;
  // The chosen one, and then those that add ops to it.
  std::vector<const Candidate*> in_use() const;
  // Before the chosen one.
  const Candidate* first_failure() const;
  // "g, h, and declined calls of f", for one that is in use.
  std::string describe_ops(const Candidate& candidate) const;
  // A sentence for each candidate that has the op, or might, and is not in use. Those that are
  // meant for other devices count only if none in use has it.
  std::string why_no_more_have(const std::string& op) const;
  archload_status status() const;

  // One line: what was chosen, or the most likely cause and its remedy.
  std::string headline() const;
  // The headline, the candidates and the folders searched.
  std::string text() const;
  // The notes, and lines for candidates that failed to be chosen or to add their ops.
  Strings warnings() const;
};

class SelectionError : public HostError {
 public:
  explicit SelectionError(std::shared_ptr<const Report> report)
      : HostError(report->status(), report->text()), report_(std::move(report)) {}

  const std::shared_ptr<const Report>& report() const { return report_; }

 private:
  std::shared_ptr<const Report> report_;
};

}  // namespace archload::host
