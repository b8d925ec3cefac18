#include "slim/rewrite.hpp"

#include <algorithm>
#include <map>

#include "binary/containers.hpp"
#include "cuda/coverage.hpp"
#include "images/further_containers.hpp"

namespace archload::host::slim {
namespace {

constexpr uint64_t kChunk = 1 << 20;

void write_zeros(uint64_t count, const Sink& sink) {
  const std::string zeros(std::min(count, kChunk), '\0');
  for (uint64_t at = 0; at < count; at += kChunk) {
    sink(std::string_view(zeros).substr(0, count - at));
  }
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw FailedCheck(otherwise);
}

// All of a file's containers, by where they start.
struct Layout {
  explicit Layout(const Bytes& file) : bytes(file), facts(read_any_library(file)) {
    require(!facts.defect && facts.code.complete, "its device code cannot be read");
    for (const Container& each : facts.code.containers) containers[each.offset] = each;
    for (const Container& each : read_further_containers(*open_object_file(file))) {
      containers[each.offset] = each;
    }
  }

  const Bytes& bytes;
  LibraryFacts facts;
  std::map<uint64_t, Container> containers;
};

bool same_bytes(const Bytes& a, uint64_t a_at, const Bytes& b, uint64_t b_at, uint64_t count) {
  bool same = true;
  copy_range(a, a_at, a_at + count, [&](std::string_view chunk) {
    same = same && chunk == b.read_text(b_at, chunk.size());
    b_at += chunk.size();
  });
  return same;
}

std::vector<Entry> entries_for(const Container& container, Version gpu) {
  std::vector<Entry> entries;
  for (const Image& image : container.images) {
    if (may_run(image, gpu)) entries.push_back(image.entry);
  }
  return entries;
}

void check_images(const Layout& before, const Container& was, const Layout& after,
                  const Container& is, Version gpu) {
  const std::vector<Entry> had = entries_for(was, gpu);
  const std::vector<Entry> has = entries_for(is, gpu);
  require(std::equal(had.begin(), had.end(), has.begin(), has.end(),
                     [&](const Entry& a, const Entry& b) {
                       return a.size() == b.size() &&
                              same_bytes(before.bytes, a.offset, after.bytes, b.offset, a.size());
                     }),
          "a GPU's images differ");
}

}  // namespace

void copy_range(const Bytes& bytes, uint64_t start, uint64_t end, const Sink& sink) {
  std::string chunk;
  for (uint64_t at = start; at < end; at += chunk.size()) {
    chunk.resize(std::min(kChunk, end - at));
    bytes.read_into(at, chunk.data(), chunk.size());
    sink(chunk);
  }
}

void write_slimmed(const Bytes& original, const Plan& plan, const Sink& sink) {
  uint64_t at = 0;
  for (const Cut& cut : plan.cuts) {
    auto header = original.read<ContainerHeader>(cut.container);
    header.entries_size = 0;
    for (const Entry& entry : cut.kept) header.entries_size += entry.size();

    copy_range(original, at, cut.container, sink);
    sink({reinterpret_cast<const char*>(&header), sizeof header});
    copy_range(original, cut.container + sizeof header, cut.start, sink);
    for (const Entry& entry : cut.kept) {
      copy_range(original, entry.offset, entry.offset + entry.size(), sink);
    }
    write_zeros(cut.end - cut.start - header.entries_size, sink);
    at = cut.end;
  }
  copy_range(original, at, original.size(), sink);
}

void check_slimmed(const Bytes& original, const Bytes& slimmed, const Gpus& gpus) {
  require(original.size() == slimmed.size(), "its length differs");
  const Layout before(original);
  const Layout after(slimmed);
  require(before.containers.size() == after.containers.size(), "its containers differ");
  require(before.facts.linkage == after.facts.linkage, "its dependencies differ");

  uint64_t compared = 0;
  const auto require_same_up_to = [&](uint64_t end) {
    require(compared <= end && same_bytes(original, compared, slimmed, compared, end - compared),
            "it differs outside its images");
  };
  for (const auto& [offset, was] : before.containers) {
    require(after.containers.contains(offset), "its containers differ");
    const Container& is = after.containers.at(offset);
    require(is.link_stub == was.link_stub && is.entries_size <= was.entries_size,
            "its containers differ");
    // Such a container must come through unchanged, like all that is not a container.
    if (is.entries_size == was.entries_size) continue;
    require(!was.has_unknown_entries && !is.has_unknown_entries, "an unfamiliar entry was touched");
    require_same_up_to(offset + offsetof(ContainerHeader, entries_size));
    compared = offset + sizeof(ContainerHeader);
    require_same_up_to(was.entries_offset());
    for (const Version gpu : gpus) check_images(before, was, after, is, gpu);
    require(is.end() + is.zeros_after >= was.end(), "something is left behind a container");
    compared = was.end();
  }
  require_same_up_to(original.size());
  for (const Version gpu : gpus) {
    require(coverage_of(before.facts.code, gpu) == coverage_of(after.facts.code, gpu),
            "it serves a GPU differently");
  }
}

}  // namespace archload::host::slim
