// A file that is put together from parts of others, and so takes no memory for their content.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "binary/bytes.hpp"

namespace archload::host::rewrite {

using Sink = std::function<void(std::string_view)>;

// Hands over the bytes from `start` to `end`, a megabyte at most at a time.
void copy_range(const Bytes& bytes, uint64_t start, uint64_t end, const Sink& sink);

bool same_bytes(const Bytes& a, uint64_t a_at, const Bytes& b, uint64_t b_at, uint64_t count);

constexpr uint64_t rounded_up(uint64_t size, uint64_t step) {
  return step <= 1 ? size : (size + step - 1) / step * step;
}

template <class T>
std::string bytes_of(const T* values, size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

// What it is made from must outlive it, except for texts and other collages.
class Collage final : public Bytes {
 public:
  Collage() = default;
  explicit Collage(std::string text);
  static Collage of(const Bytes& source, uint64_t offset, uint64_t size);
  static Collage of(const Bytes& source) { return of(source, 0, source.size()); }
  static Collage zeros(uint64_t count);

  uint64_t size() const override { return size_; }

  // These throw BadFile for a range that lies outside.
  Collage part(uint64_t offset, uint64_t size) const;
  void overwrite(uint64_t offset, const Collage& content);

  void append(const Collage& content);
  void pad_to(uint64_t size) { append(zeros(size - size_)); }

 private:
  struct Piece {
    uint64_t size = 0;
    const Bytes* source = nullptr;
    std::shared_ptr<const std::string> text{};  // with neither, it is zeros
    uint64_t offset = 0;                        // within either
  };

  void add(Piece piece);
  void split_at(uint64_t offset);
  void copy(uint64_t offset, void* to, size_t count) const override;

  std::map<uint64_t, Piece> pieces_;  // by where they start
  uint64_t size_ = 0;
};

}  // namespace archload::host::rewrite
