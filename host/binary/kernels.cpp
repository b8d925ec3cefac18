#include "binary/kernels.hpp"

#include "base/text.hpp"
#include "binary/elf_file.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

constexpr uint8_t kEntryPointFlag = 0x10;      // in a symbol's st_other
constexpr uint64_t kLargestEmptyKernel = 256;  // a few instructions, and their padding

// From 7.0 on, an instruction has 128 bits and starts with 12 of opcode.
struct Instruction {
  uint16_t low;
  uint16_t rest[7];
};

bool does_no_work(const Instruction& instruction) {
  // Setting up the stack pointer (MOV, IMAD.MOV or LDC of a constant), EXIT, BPT.TRAP, BRA and NOP.
  constexpr int kOpcodes[] = {0xa02, 0x624, 0xb82, 0x94d, 0x95c, 0x947, 0x918};
  return contains(kOpcodes, instruction.low & 0xfff);
}

// Size alone cannot tell: code is padded, so a kernel that stores one value is no larger.
bool could_be_empty(const Elf64_Sym& symbol) {
  return symbol.st_size != 0 && symbol.st_size <= kLargestEmptyKernel;
}

bool is_empty(const ElfFile& elf, const Elf64_Sym& symbol) {
  if (!could_be_empty(symbol) || symbol.st_shndx >= elf.sections().size()) return false;
  const auto code = elf.bytes().read_array<Instruction>(
      elf.sections()[symbol.st_shndx].sh_offset + symbol.st_value,
      symbol.st_size / sizeof(Instruction));
  return std::all_of(code.begin(), code.end(), does_no_work);
}

bool is_kernel(const Elf64_Sym& symbol) {
  return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kEntryPointFlag) != 0 &&
         symbol.st_shndx != SHN_UNDEF;
}

// CUB puts it into every translation unit, so to look at its code would mean unpacking most images.
bool is_cubs_empty_kernel(std::string_view name) {
  return name.starts_with("_ZN3cub") && name.ends_with("11EmptyKernelIvEEvv");
}

// `text` follows the kernel's name.
bool has_empty_body(std::string_view text) {
  const size_t open = text.find('{');
  if (open == std::string_view::npos) return false;
  for (text.remove_prefix(open + 1); !text.empty();) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    const std::string_view line = trim(whole);
    if (line == "}") return true;
    const bool idle = line.empty() || line.starts_with('.') || line.starts_with("//") ||
                      line.ends_with(':') || line.starts_with("ld.param") || line == "ret;" ||
                      line == "trap;" || line == "exit;";
    if (!idle) return false;
    text.remove_prefix(std::min(text.size(), whole.size() + 1));
  }
  return false;
}

// npos if it is not there, or if `from` is.
size_t find_leading(LeadingBytes& bytes, std::string_view wanted, size_t from) {
  while (from < limits::kSymbolTextBytes) {
    const std::string_view known = bytes.first(from + wanted.size());
    if (known.size() < from + wanted.size()) break;
    if (const size_t at = known.find(wanted, from); at != std::string_view::npos) return at;
    from = known.size() - wanted.size() + 1;
  }
  return std::string_view::npos;
}

// Takes a length and that many characters off the front; empty if there are none.
std::string_view take_identifier(std::string_view& rest) {
  const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
  const auto length = static_cast<size_t>(parse_number(rest.substr(0, digits)).value_or(0));
  if (length == 0 || length > rest.size() - digits) return {};
  const std::string_view identifier = rest.substr(digits, length);
  rest.remove_prefix(digits + length);
  return identifier;
}

bool take(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

bool changes_between_builds(std::string_view identifier) {
  return identifier.starts_with("_GLOBAL__N_") || identifier.starts_with("_INTERNAL_") ||
         identifier.starts_with("_V_") || identifier.starts_with("CUB_") ||
         identifier.starts_with("THRUST_");
}

// `first` is the mangled name's first namespace, which later parts abbreviate.
std::string take_qualified_name(std::string_view& rest, std::string_view first) {
  const bool nested = take(rest, "N");
  Strings parts;
  if (take(rest, "S_")) parts.emplace_back(first);
  do {
    take(rest, "L");  // static
    const std::string_view identifier = take_identifier(rest);
    if (identifier.empty()) break;
    if (!changes_between_builds(identifier)) parts.emplace_back(identifier);
  } while (nested);
  return join(parts, "::");
}

// With relocatable code, a static kernel's name follows "__nv_static_", a length and a hash.
std::string_view without_static_prefix(std::string_view name) {
  const size_t at = name.starts_with("__nv_static_") ? name.find("_Z") : std::string_view::npos;
  return at == std::string_view::npos ? name : name.substr(at);
}

}  // namespace

std::vector<Kernel> read_cubin_kernels(const Bytes& cubin) {
  if (!identify_elf(cubin).readable) throw_damaged("it is not a 64-bit cubin");
  const ElfFile elf(cubin, ElfFile::Sections::kCubin);
  const auto table =
      std::find_if(elf.sections().begin(), elf.sections().end(),
                   [](const Elf64_Shdr& each) { return each.sh_type == SHT_SYMTAB; });
  if (table == elf.sections().end() || table->sh_link >= elf.sections().size()) {
    throw_damaged("it has no symbol table");
  }
  const Elf64_Shdr& strings = elf.sections()[table->sh_link];
  const uint64_t count = table->sh_size / sizeof(Elf64_Sym);
  if (count > limits::kSymbols || strings.sh_size > limits::kSymbolTextBytes) {
    throw_damaged("its symbol table is too large");
  }
  const std::string names = cubin.read_text(strings.sh_offset, strings.sh_size);
  std::vector<Kernel> kernels;
  uint64_t text_read = 0;
  for (const Elf64_Sym& symbol : cubin.read_array<Elf64_Sym>(table->sh_offset, count)) {
    if (!is_kernel(symbol)) continue;
    if (symbol.st_name >= names.size()) throw_damaged("a name lies outside its table");
    kernels.push_back({names.c_str() + symbol.st_name, is_empty(elf, symbol)});
    text_read += kernels.back().name.size();
    if (text_read > limits::kSymbolTextBytes) throw_damaged("its symbol table is too large");
  }
  return kernels;
}

// ptxas and nvlink write the header, the sections' names, the symbols' names, the symbols and then
// .debug_frame. The section table, which would say so, comes last.
std::optional<std::vector<Kernel>> read_leading_kernels(LeadingBytes& cubin) {
  using namespace std::string_view_literals;
  constexpr auto kFirstNames = "\0.shstrtab\0.strtab\0.symtab\0"sv;  // in both tables of names
  constexpr char kNullSymbol[sizeof(Elf64_Sym)] = {};
  constexpr uint32_t kStartOfDebugFrame = 0xffffffff;

  const std::string_view start = cubin.first(sizeof(Elf64_Ehdr) + kFirstNames.size());
  if (!identify_elf(MemoryBytes(start)).readable ||
      !start.substr(sizeof(Elf64_Ehdr)).starts_with(kFirstNames)) {
    return std::nullopt;
  }
  const auto header = MemoryBytes(start).read<Elf64_Ehdr>(0);
  // Without the leading zero, which would stop the search at most bytes of the code.
  const size_t repeat_at = find_leading(cubin, kFirstNames.substr(1), sizeof header + 2);
  const size_t names_end = find_leading(cubin, {kNullSymbol, sizeof kNullSymbol}, repeat_at);
  if (names_end == std::string_view::npos) return std::nullopt;
  // Prototypes such as "#ii" can come first. One table ends with a zero, and the next starts so.
  const size_t names_at = cubin.first(names_end).rfind("\0\0"sv, repeat_at - 2) + 1;
  if (names_at <= sizeof header + 1) return std::nullopt;
  size_t at = (names_end + sizeof kNullSymbol) / alignof(Elf64_Sym) * alignof(Elf64_Sym);
  while (MemoryBytes(cubin.first(at + sizeof(uint64_t))).read<uint64_t>(at) == 0) {
    at += sizeof(uint64_t);
  }

  std::vector<Kernel> kernels;
  uint64_t text_read = 0;
  for (uint64_t count = 0; count < limits::kSymbols; ++count, at += sizeof(Elf64_Sym)) {
    const std::string_view known = cubin.first(at + sizeof(Elf64_Sym));
    const auto symbol = MemoryBytes(known).read<Elf64_Sym>(at);
    if (symbol.st_name == kStartOfDebugFrame) return kernels;
    if (symbol.st_name >= names_end - names_at || symbol.st_shndx >= header.e_shnum) break;
    // Every symbol is checked, as a few names could start after a zero by chance.
    const char* name = known.data() + names_at + symbol.st_name;
    if (name[-1] != '\0') break;
    if (!is_kernel(symbol)) continue;
    if (could_be_empty(symbol) && !is_cubs_empty_kernel(name)) break;
    text_read += kernels.emplace_back(Kernel{name, could_be_empty(symbol)}).name.size();
    if (text_read > limits::kSymbolTextBytes) break;
  }
  return std::nullopt;
}

std::optional<Version> read_source_capability(LeadingBytes& cubin) {
  using namespace std::string_view_literals;
  constexpr int kLastAbiWithFlag = 7;
  // The type and owner of .note.nv.cuinfo, which follows .debug_frame, and its version.
  constexpr auto kNote = "\xe8\x03\0\0NVIDIA Corp\0\x02\0"sv;

  const MemoryBytes start(cubin.first(sizeof(Elf64_Ehdr)));
  if (!identify_elf(start).readable) return std::nullopt;
  const auto header = start.read<Elf64_Ehdr>(0);
  int number = static_cast<int>(header.e_flags >> 16 & 0xff);
  if (header.e_ident[EI_ABIVERSION] > kLastAbiWithFlag) {
    const size_t at = find_leading(cubin, kNote, sizeof header);
    if (at == std::string_view::npos) return std::nullopt;
    number = MemoryBytes(cubin.first(at + kNote.size() + 2)).read<uint16_t>(at + kNote.size());
  }
  if (number == 0) return std::nullopt;
  return Version{number / 10, number % 10};
}

std::vector<Kernel> read_ptx_kernels(std::string_view ptx) {
  static constexpr std::string_view kKeyword = ".entry ";
  std::vector<Kernel> kernels;
  // By its last letter, since nearly every word of PTX has a dot.
  const auto find_keyword = [&](size_t from) {
    constexpr size_t kBefore = kKeyword.find('y');
    size_t at = from + kBefore;
    while ((at = ptx.find('y', at)) != std::string_view::npos) {
      if (ptx.substr(at - kBefore).starts_with(kKeyword)) return at - kBefore;
      ++at;
    }
    return at;
  };
  size_t next = find_keyword(0);
  while (next != std::string_view::npos && kernels.size() < limits::kSymbols) {
    const size_t start = next + kKeyword.size();
    next = find_keyword(start);
    const std::string_view text = trim(ptx.substr(start, next - start));
    const size_t name_end = text.find_first_of("( \t\r\n");
    const size_t body = text.find_first_of("{;");  // a semicolon ends a mere declaration
    if (name_end == 0 || body == std::string_view::npos || text[body] == ';' || body < name_end) {
      continue;
    }
    kernels.push_back({std::string(text.substr(0, name_end)), has_empty_body(text)});
  }
  return kernels;
}

// Not by __cxa_demangle: it refuses names as long as CUTLASS's, and a hostile one never ends.
std::string kernel_family(std::string_view name) {
  std::string_view rest = without_static_prefix(name);
  if (!take(rest, "_Z")) return std::string(name);
  std::string family = take_qualified_name(rest, "");
  if (family.starts_with("cutlass::") && take(rest, "I")) {
    const std::string argument = take_qualified_name(rest, "cutlass");
    if (!argument.empty()) family += "<" + argument + ">";
  }
  return family.empty() ? std::string(name) : family;
}

std::string lasting_kernel_name(std::string_view name) {
  std::string lasting;
  for (std::string_view rest = without_static_prefix(name); !rest.empty();) {
    std::string_view after = rest;
    if (const std::string_view identifier = take_identifier(after);
        changes_between_builds(identifier)) {
      rest = after;
    } else {
      lasting += rest.front();
      rest.remove_prefix(1);
    }
  }
  return lasting;
}

}  // namespace archload::host
