#include "select/op_choice.hpp"

#include <fmt/core.h>

#include "declarations/namesakes.hpp"
#include "select/source_text.hpp"

namespace archload::host {

Strings OpChoice::wanted_among(Strings names) const {
  std::erase_if(names, [&](const std::string& name) {
    const auto known = asked_last_.find(name);
    return known != asked_last_.end() && !known->second.may_decline;
  });
  return names;
}

Strings OpChoice::wanted_from(const Manifest& manifest) const {
  Strings names;
  for (const Schema& op : manifest.ops) {
    if (can_call(op)) names.push_back(op.name);
  }
  return wanted_among(std::move(names));
}

Strings OpChoice::wanted_from_source(const std::string& candidate) const {
  Strings names = wanted_among(ops_in_source(candidate));
  if (for_gpu_ || names.empty()) return names;
  const Strings gpu_only = gpu_only_ops_in_source(candidate);
  std::erase_if(names, [&](const std::string& name) { return contains(gpu_only, name); });
  return names;
}

std::optional<Judgement> OpChoice::conflict_with(const Manifest& manifest) const {
  for (const Schema& op : manifest.ops) {
    const auto known = asked_last_.find(op.name);
    if (known == asked_last_.end() || go_together(known->second, op)) continue;
    return Judgement{Verdict::kSchemaMismatch,
                     fmt::format("has {}, where an earlier variant has {}", text_with_outputs(op),
                                 text_with_outputs(known->second)),
                     "Declare the op alike in both, or install them from the same release."};
  }
  return std::nullopt;
}

void OpChoice::add(const Manifest& manifest) {
  for (const Schema& op : manifest.ops) {
    if (!can_call(op)) continue;
    const auto [known, is_new] = asked_last_.try_emplace(op.name, op);
    if (!is_new && known->second.may_decline) known->second = op;
  }
}

}  // namespace archload::host
