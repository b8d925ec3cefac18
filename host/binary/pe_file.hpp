// A Windows library or program: its sections, imports and exports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/linkage.hpp"
#include "binary/object_file.hpp"

namespace archload::host {

// Everything here throws BadFile.
class PeFile final : public ObjectFile {
 public:
  explicit PeFile(const Bytes& bytes);

  const Bytes& bytes() const override { return bytes_; }
  std::optional<Extent> find(Part part) const override;
  std::vector<Extent> data() const override;
  std::optional<uint64_t> offset_of_address(uint64_t address) const override;

  // Nothing more is read of a 32-bit file.
  bool readable() const { return readable_; }
  std::string machine() const;  // as ELF's are named
  bool is_signed() const;

  // Without imports that are loaded on first use, as a missing one doesn't stop the load.
  Linkage linkage() const;
  // Without those that are imported by number.
  Strings imports_from(std::string_view library) const;
  std::vector<DynamicSymbol> exports() const;

 private:
  struct Section {
    char name[8];
    uint32_t virtual_size;
    uint32_t address;
    uint32_t file_size;
    uint32_t offset;
    uint32_t unused[3];
    uint32_t flags;
  };

  struct Directory {
    uint32_t address;
    uint32_t size;
  };

  struct Import {
    std::string library;
    uint32_t symbols;  // the address of their list
  };

  std::vector<Import> import_table() const;
  uint32_t directory(size_t index) const;
  uint64_t offset_of(uint64_t address) const;

  const Bytes& bytes_;
  uint16_t machine_ = 0;
  bool is_dll_ = false;
  bool readable_ = false;
  uint64_t image_base_ = 0;
  std::vector<Directory> directories_;
  std::vector<Section> sections_;
};

}  // namespace archload::host
