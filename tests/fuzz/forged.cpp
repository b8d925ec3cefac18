#include "fuzz/forged.hpp"

#include <elf.h>
#include <lz4.h>
#include <zstd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <random>
#include <utility>

namespace archload::test {
namespace {

constexpr size_t kEntryHeaderSize = 64;

template <class T>
void put(std::string& bytes, size_t offset, T value) {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

std::string padded(std::string bytes, size_t alignment) {
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  return bytes;
}

std::string name_of(const std::string& kernel) { return kernel.substr(0, kernel.find("{}")); }

std::string instruction(uint16_t opcode) { return padded(bytes_of(opcode), 16); }

std::string compressed(const std::string& image, const std::string& payload) {
  std::string out(ZSTD_compressBound(payload.size()) + payload.size(), '\0');
  out.resize(image.ends_with("zstd")
                 ? ZSTD_compress(out.data(), out.size(), payload.data(), payload.size(), 1)
                 : static_cast<size_t>(LZ4_compress_default(payload.data(), out.data(),
                                                            static_cast<int>(payload.size()),
                                                            static_cast<int>(out.size()))));
  return out;
}

// The export directory at 0 and the import table at 40, in a section at `address`.
std::string linkage_tables(const Dll& dll, uint32_t address) {
  const size_t names_at = 40 + 20 * (dll.imports.size() + 1);
  std::string tables(names_at + 4 * dll.exports.size(), '\0');
  const auto point_to = [&](size_t field, const std::string& text) {
    put(tables, field, static_cast<uint32_t>(address + tables.size()));
    tables += text + '\0';
  };
  point_to(12, "forged.dll");
  put(tables, 24, static_cast<uint32_t>(dll.exports.size()));
  put(tables, 32, static_cast<uint32_t>(address + names_at));
  for (size_t at = 0; at < dll.imports.size(); ++at) {
    point_to(40 + 20 * at + 12, dll.imports[at]);
    // A list of one function, whose name follows a hint of two bytes.
    const size_t list = tables.size();
    point_to(40 + 20 * at, std::string(16, '\0'));
    point_to(list, "..function");
  }
  for (size_t at = 0; at < dll.exports.size(); ++at) point_to(names_at + 4 * at, dll.exports[at]);
  return tables;
}

struct ForgedFunction {
  std::string name;
  std::string code;
  bool is_kernel = true;
};

std::string cubin_of(const std::vector<ForgedFunction>& functions, size_t padding, uint32_t sm) {
  std::string code;
  std::string names(1, '\0');
  std::string symbols(sizeof(Elf64_Sym), '\0');
  for (const ForgedFunction& function : functions) {
    const uint8_t other = function.is_kernel ? 0x10 : 0;
    symbols += bytes_of(Elf64_Sym{static_cast<Elf64_Word>(names.size()),
                                  ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), other, 3, code.size(),
                                  function.code.size()});
    names += function.name + '\0';
    code += function.code;
  }
  std::mt19937 random(padding);
  for (size_t count = 0; count < padding; ++count) code += static_cast<char>(random());

  Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB}};
  header.e_machine = EM_CUDA;
  header.e_flags = sm;
  header.e_shoff = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = 4;
  std::string table(sizeof(Elf64_Shdr), '\0');
  std::string body;
  for (const auto& [type, content] :
       {std::pair{SHT_SYMTAB, symbols}, {SHT_STRTAB, names}, {SHT_PROGBITS, code}}) {
    Elf64_Shdr section{};
    section.sh_type = type;
    section.sh_link = 2;
    section.sh_offset = sizeof header + header.e_shnum * sizeof section + body.size();
    section.sh_size = content.size();
    table += bytes_of(section);
    body += content;
  }
  return padded(bytes_of(header) + table + body, 8);
}

}  // namespace

std::string cubin(const std::vector<std::string>& kernels, size_t padding) {
  std::vector<ForgedFunction> functions;
  for (const std::string& kernel : kernels) {
    const uint16_t nop_or_store = kernel.ends_with("{}") ? 0x7918 : 0x7986;
    functions.push_back({name_of(kernel), instruction(nop_or_store) + instruction(0x794d)});
  }
  functions.push_back({"a_device_function", instruction(0x7986), false});
  return cubin_of(functions, padding, 80);
}

std::string cubin_of_code(uint32_t sm, const std::string& code) {
  return cubin_of({{"k", code}}, 0, sm);
}

std::string ptx(const std::vector<std::string>& kernels) {
  std::string text = ".version 8.0\n.extern .entry declared_only(.param .u64 p);\n";
  for (const std::string& kernel : kernels) {
    text += ".visible .entry " + name_of(kernel) +
            "(\n\t.param .u64 p\n)\n{\n\t.reg .b64 %rd<2>;\n" +
            (kernel.ends_with("{}") ? "" : "\tst.global.u32 [%rd1], 1;\n") + "\tret;\n\n}\n";
  }
  return padded(text, 8);
}

std::string entry(const std::string& image, const std::string& payload) {
  size_t digits = 0;
  const std::string arch = image.substr(image.find(' ') + 1);
  std::string header(kEntryHeaderSize, '\0');
  put(header, 28, static_cast<uint32_t>(std::stoi(arch, &digits)));
  uint64_t flags = 0x11;
  if (arch[digits] == 'a') flags |= 0x100000;
  if (arch[digits] == 'f') flags |= 0x200000;
  std::string stored = payload;
  if (image.ends_with("zstd") || image.ends_with("lz4")) {
    flags |= image.ends_with("zstd") ? 0x8000 : 0x2000;
    stored = compressed(image, payload);
    put(header, 16, static_cast<uint32_t>(stored.size()));
    put<uint64_t>(header, 56, payload.size());
  }
  stored = padded(stored, 8);
  put<uint16_t>(header, 0, image.starts_with("ptx") ? 1 : (image.starts_with("sass") ? 2 : 8));
  put<uint32_t>(header, 4, kEntryHeaderSize);
  put<uint64_t>(header, 8, stored.size());
  put<uint16_t>(header, 26, 8);
  put(header, 40, flags);
  return header + stored;
}

std::string concatenated(const std::vector<std::string>& entries) {
  std::string list(8, '\0');
  std::string payloads;
  for (const std::string& each : entries) {
    std::string header = each.substr(0, kEntryHeaderSize) + padded("unit.cu", 8);
    put(header, 4, static_cast<uint32_t>(payloads.size()));
    put<uint32_t>(header, 32, kEntryHeaderSize);
    put<uint32_t>(header, 36, 7);
    list += header;
    payloads += each.substr(kEntryHeaderSize);
  }
  put(list, 0, static_cast<uint32_t>(entries.size()));
  put(list, 4, static_cast<uint32_t>(list.size()));
  std::string whole = entry("sass 0 zstd", payloads).insert(kEntryHeaderSize, list);
  put<uint16_t>(whole, 0, 0x100);
  put(whole, 4, static_cast<uint32_t>(kEntryHeaderSize + list.size()));
  return whole;
}

std::string container(const std::vector<std::string>& entries) {
  std::string bytes(16, '\0');
  for (const std::string& each : entries) bytes += each;
  put<uint32_t>(bytes, 0, 0xBA55ED50);
  put<uint16_t>(bytes, 4, 1);
  put<uint16_t>(bytes, 6, 16);
  put<uint64_t>(bytes, 8, bytes.size() - 16);
  return bytes;
}

std::string cubin_for(const std::string& arch, const std::vector<std::string>& kernels) {
  std::string image = cubin(kernels);
  const auto flags = static_cast<uint32_t>(std::stoi(arch) | (arch.ends_with('a') ? 0x800 : 0));
  put(image, offsetof(Elf64_Ehdr, e_flags), flags);
  put<uint32_t>(image, offsetof(Elf64_Ehdr, e_version), 124);
  image[EI_VERSION] = EV_CURRENT;
  return image;
}

std::string ptx_for(const std::string& arch, const std::string& isa) {
  return "// .target sm_35\r\n.version " + isa + "\r\n.target sm_" + arch +
         ", debug\r\n.visible .entry k()\r\n{\r\n\tbar.sync 0;\r\n}\r\n";
}

std::string static_archive(const std::vector<std::string>& members) {
  std::string file = "!<arch>\n";
  for (const std::string& member : members) {
    std::string header = "unit.o/" + std::string(41, ' ') + std::to_string(member.size());
    header.resize(58, ' ');
    file += header + "`\n" + padded(member, 2);
  }
  return file;
}

std::string tar_entry(const std::string& name, const std::string& content, char type) {
  const std::string body = type == '2' ? "" : content;
  std::string header = padded(name, 512);
  std::snprintf(header.data() + 124, 12, "%011o", static_cast<unsigned>(body.size()));
  header[156] = type;
  if (type == '2') header.replace(157, content.size(), content);
  return header + padded(body, 512);
}

std::string zstd_frame(const std::string& content) { return compressed("zstd", content); }

std::string Dll::bytes() const {
  constexpr uint32_t kOptionalHeader = 64 + 24;
  constexpr uint32_t kDirectories = kOptionalHeader + 112;
  constexpr uint32_t kSectionTable = kDirectories + 16 * 8;
  constexpr uint32_t kFirstSection = kSectionTable + 6 * 40;
  constexpr uint32_t kShift = 0x1000;  // from an offset to an address
  const std::string wrapper = padded(bytes_of(0x1'466243B1ULL), 24);
  const std::pair<std::string, std::string> sections[] = {
      {".rdata", linkage_tables(*this, kFirstSection + kShift)},
      {".nvFatBi", containers.empty() ? "" : wrapper},
      {".nv_fatb", containers},
      {"__nv_rel", relocatable},
      {".cask_re", resources},
      {other_section, other_section}};

  std::string file = padded("MZ", kFirstSection);
  uint16_t count = 0;
  for (const auto& [name, content] : sections) {
    if (content.empty()) continue;
    const size_t header = kSectionTable + 40 * count++;
    file.replace(header, name.size(), name);
    put(file, header + 8, static_cast<uint32_t>(content.size()));
    put(file, header + 12, static_cast<uint32_t>(file.size() + kShift));
    put(file, header + 16, static_cast<uint32_t>(padded(content, 16).size()));
    put(file, header + 20, static_cast<uint32_t>(file.size()));
    file += padded(content, 16);
  }
  put<uint32_t>(file, 0x3c, 64);
  put<uint32_t>(file, 64, 0x4550);
  put<uint16_t>(file, 68, 0x8664);
  put(file, 70, count);
  put<uint16_t>(file, 84, kSectionTable - kOptionalHeader);
  put<uint16_t>(file, 86, 0x2022);
  put<uint16_t>(file, kOptionalHeader, 0x20b);
  put<uint64_t>(file, kOptionalHeader + 24, 0x180000000);
  put<uint32_t>(file, kDirectories - 4, 16);
  put(file, kDirectories, kFirstSection + kShift);
  put(file, kDirectories + 8, kFirstSection + kShift + 40);
  put<uint32_t>(file, kDirectories + 4 * 8, is_signed ? 1 : 0);
  return file;
}

}  // namespace archload::test
