// Bounds-checked access to a file that nobody vouches for.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "binary/format.hpp"
#include "os/files.hpp"

namespace archload::host {

static_assert(std::endian::native == std::endian::little, "structs are read as they lie in files");

// What is wrong with a file. The message follows its name, as in "is empty", but for kDamaged it
// only says how: the code that meets the damage need not know the file's format.
class BadFile : public std::runtime_error {
 public:
  BadFile(Flaw flaw, const std::string& detail) : std::runtime_error(detail), flaw_(flaw) {}

  Flaw flaw() const { return flaw_; }

 private:
  Flaw flaw_;
};

[[noreturn]] inline void throw_damaged(const std::string& how) {
  throw BadFile(Flaw::kDamaged, how);
}

inline bool is_all_zeros(std::string_view data) {
  return data.empty() || (data[0] == 0 && data.substr(1) == data.substr(0, data.size() - 1));
}

class Bytes {
 public:
  virtual ~Bytes() = default;
  virtual uint64_t size() const = 0;

  bool holds(uint64_t offset, uint64_t count) const {
    return offset <= size() && count <= size() - offset;
  }

  template <class T>
  T read(uint64_t offset) const {
    require(offset, sizeof(T));
    T value;
    copy(offset, &value, sizeof value);
    return value;
  }

  template <class T>
  std::vector<T> read_array(uint64_t offset, uint64_t count) const {
    require(offset, count > size() ? count : count * sizeof(T));
    std::vector<T> values(count);
    if (count != 0) copy(offset, values.data(), count * sizeof(T));
    return values;
  }

  std::string read_text(uint64_t offset, uint64_t count) const {
    require(offset, count);
    std::string text(count, '\0');
    read_into(offset, text.data(), count);
    return text;
  }

  void read_into(uint64_t offset, void* to, size_t count) const {
    require(offset, count);
    if (count != 0) copy(offset, to, count);
  }

  // Up to the next zero byte.
  std::string string_at(uint64_t offset) const;
  // The first offset from `at` that holds no zero, or `end`.
  uint64_t skip_zeros(uint64_t at, uint64_t end) const;
  // For what a header says that the file holds: throws kTruncated if it is too short.
  void require_present(uint64_t offset, uint64_t count) const;

 private:
  virtual void copy(uint64_t offset, void* to, size_t count) const = 0;

  void require(uint64_t offset, uint64_t count) const {
    if (!holds(offset, count)) throw_damaged("a table lies outside it");
  }
};

class MemoryBytes final : public Bytes {
 public:
  explicit MemoryBytes(std::string_view data) : data_(data) {}
  uint64_t size() const override { return data_.size(); }

 private:
  void copy(uint64_t offset, void* to, size_t count) const override {
    std::memcpy(to, data_.data() + offset, count);
  }

  std::string_view data_;
};

// A file inside another.
class InnerBytes final : public Bytes {
 public:
  InnerBytes(const Bytes& outer, uint64_t offset, uint64_t size)
      : outer_(outer), offset_(offset), size_(size) {
    if (!outer.holds(offset, size)) throw_damaged("a part lies outside it");
  }
  uint64_t size() const override { return size_; }

 private:
  void copy(uint64_t offset, void* to, size_t count) const override {
    outer_.read_into(offset_ + offset, to, count);
  }

  const Bytes& outer_;
  uint64_t offset_;
  uint64_t size_;
};

// Keeps the last few pages it read: ELF's tables are small records that point into one another.
class FileBytes final : public Bytes {
 public:
  explicit FileBytes(const std::string& path) : file_(path) {}
  uint64_t size() const override { return file_.size(); }

 private:
  static constexpr uint64_t kPageSize = 1024;
  static constexpr uint64_t kPageStep = 128;  // pages overlap, so that a header lies in one

  struct Page {
    uint64_t start = 0;
    uint64_t end = 0;
    char content[kPageSize] = {};
  };

  void copy(uint64_t offset, void* to, size_t count) const override {
    if (count > kPageSize - kPageStep) return file_.read(offset, to, count);
    const Page& page = page_with(offset, count);
    std::memcpy(to, page.content + (offset - page.start), count);
  }

  const Page& page_with(uint64_t offset, size_t count) const {
    for (const Page& page : pages_) {
      if (page.start <= offset && offset + count <= page.end) return page;
    }
    Page& page = pages_[pages_read_++ % std::size(pages_)];
    const uint64_t start = offset / kPageStep * kPageStep;
    const uint64_t length = std::min(kPageSize, size() - start);
    page.end = 0;  // in case the read fails
    file_.read(start, page.content, length);
    page.start = start;
    page.end = start + length;
    return page;
  }

  os::InputFile file_;
  mutable Page pages_[4];
  mutable size_t pages_read_ = 0;
};

}  // namespace archload::host
