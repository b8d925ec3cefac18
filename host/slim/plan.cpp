#include "slim/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cuda/coverage.hpp"

namespace archload::host::slim {
namespace {

// An entry stays if any of its images might run.
Cut cut_of(const Container& container, const Gpus& gpus) {
  Cut cut{container.offset, container.entries_offset(), container.end()};
  for (const Image& image : container.images) {
    const bool wanted =
        std::any_of(gpus.begin(), gpus.end(), [&](Version gpu) { return may_run(image, gpu); });
    if (wanted && (cut.kept.empty() || cut.kept.back().offset != image.entry.offset)) {
      cut.kept.push_back(image.entry);
    }
  }
  return cut;
}

std::string reason_to_leave_whole(const LibraryFacts& facts) {
  if (facts.defect) return facts.defect->detail;
  if (facts.code.other_platform != OtherPlatform::kNone) {
    return "holds " + describe_images(facts.code);
  }
  if (!facts.code.has_section) return "";
  if (!facts.code.complete) return "keeps its device code in an unfamiliar form";
  if (facts.is_object_file) return "is an object file, which nvprune can cut down";
  return facts.is_signed ? "is signed, and slimming would break the signature" : "";
}

}  // namespace

Plan plan_library(const LibraryFacts& facts, const std::vector<Container>& further,
                  const Gpus& gpus) {
  Plan plan{.caveat = reason_to_leave_whole(facts)};
  if (!plan.caveat.empty() || !facts.code.complete) return plan;

  std::vector<const Container*> containers;
  for (const auto* list : {&facts.code.containers, &further}) {
    for (const Container& container : *list) containers.push_back(&container);
  }
  std::sort(containers.begin(), containers.end(),
            [](const Container* a, const Container* b) { return a->offset < b->offset; });

  uint64_t reached = 0;
  size_t unfamiliar = 0;
  for (const Container* container : containers) {
    if (container->offset < reached) return {.caveat = "has sections that overlap"};
    reached = container->end();
    plan.gap_bytes += container->zeros_after;
    if (container->has_unknown_entries) {
      ++unfamiliar;
      continue;
    }
    Cut cut = cut_of(*container, gpus);
    uint64_t removed = container->entries_size;
    for (const Entry& entry : cut.kept) removed -= entry.size();
    plan.removed_bytes += removed;
    if (removed != 0) plan.cuts.push_back(std::move(cut));
  }
  if (unfamiliar != 0) {
    plan.caveat = fmt::format("has unfamiliar entries in {} of {}", unfamiliar,
                              count_text(containers.size(), "container"));
  }
  return plan;
}

}  // namespace archload::host::slim
