// What a cubin adds to ELF.
#pragma once

#include "binary/elf_file.hpp"

namespace archload::host {

// Up to it, the first and third bytes of e_flags are the capabilities of the SASS and of its PTX.
inline constexpr int kLastAbiWithFlags = 7;

inline bool is_kernel(const Elf64_Sym& symbol) {
  constexpr uint8_t kEntryPointFlag = 0x10;
  return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kEntryPointFlag) != 0 &&
         symbol.st_shndx != SHN_UNDEF;
}

// Size alone cannot tell: code is padded, so a kernel that stores one value is no larger.
inline bool could_be_empty(uint64_t code_size) { return code_size != 0 && code_size <= 256; }

}  // namespace archload::host
