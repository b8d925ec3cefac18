#include "rewrite/collage.hpp"

#include <utility>

namespace archload::host::rewrite {

void copy_range(const Bytes& bytes, uint64_t start, uint64_t end, const Sink& sink) {
  constexpr uint64_t kChunk = 1 << 20;
  std::string chunk;
  for (uint64_t at = start; at < end; at += chunk.size()) {
    chunk.resize(std::min(kChunk, end - at));
    bytes.read_into(at, chunk.data(), chunk.size());
    sink(chunk);
  }
}

bool same_bytes(const Bytes& a, uint64_t a_at, const Bytes& b, uint64_t b_at, uint64_t count) {
  bool same = true;
  copy_range(a, a_at, a_at + count, [&](std::string_view chunk) {
    same = same && chunk == b.read_text(b_at, chunk.size());
    b_at += chunk.size();
  });
  return same;
}

Collage::Collage(std::string text) {
  add({.size = text.size(), .text = std::make_shared<const std::string>(std::move(text))});
}

Collage Collage::of(const Bytes& source, uint64_t offset, uint64_t size) {
  Collage collage;
  collage.add({.size = size, .source = &source, .offset = offset});
  return collage;
}

Collage Collage::zeros(uint64_t count) {
  Collage collage;
  collage.add({.size = count});
  return collage;
}

void Collage::add(Piece piece) {
  if (piece.size == 0) return;
  const uint64_t start = std::exchange(size_, size_ + piece.size);
  pieces_.emplace_hint(pieces_.end(), start, std::move(piece));
}

void Collage::append(const Collage& content) {
  for (const auto& [start, piece] : content.pieces_) add(piece);
}

Collage Collage::part(uint64_t offset, uint64_t size) const {
  if (!holds(offset, size)) throw_damaged("a part lies outside it");
  Collage part;
  while (part.size_ < size) {
    const uint64_t at = offset + part.size_;
    auto [start, piece] = *std::prev(pieces_.upper_bound(at));
    piece.offset += at - start;
    piece.size = std::min(piece.size - (at - start), size - part.size_);
    part.add(std::move(piece));
  }
  return part;
}

void Collage::split_at(uint64_t offset) {
  if (offset == size_ || pieces_.contains(offset)) return;
  auto& [start, first] = *std::prev(pieces_.upper_bound(offset));
  Piece second = first;
  first.size = offset - start;
  second.size -= first.size;
  second.offset += first.size;
  pieces_[offset] = std::move(second);
}

void Collage::overwrite(uint64_t offset, const Collage& content) {
  if (!holds(offset, content.size_)) throw_damaged("a part lies outside it");
  const uint64_t end = offset + content.size_;
  split_at(offset);
  split_at(end);
  pieces_.erase(pieces_.lower_bound(offset), pieces_.lower_bound(end));
  for (const auto& [start, piece] : content.pieces_) pieces_[offset + start] = piece;
}

void Collage::copy(uint64_t offset, void* to, size_t count) const {
  for (const auto& [start, piece] : part(offset, count).pieces_) {
    char* const place = static_cast<char*>(to) + start;
    if (piece.source != nullptr) {
      piece.source->read_into(piece.offset, place, piece.size);
    } else if (piece.text) {
      piece.text->copy(place, piece.size, piece.offset);
    } else {
      std::memset(place, 0, piece.size);
    }
  }
}

}  // namespace archload::host::rewrite
