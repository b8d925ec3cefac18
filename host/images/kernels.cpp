#include "images/kernels.hpp"

#include "base/text.hpp"
#include "binary/elf_file.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

// Up to it, the first byte of e_flags is the capability.
constexpr int kLastAbiWithFlags = 7;

bool is_kernel(const Elf64_Sym& symbol) {
  constexpr uint8_t kEntryPointFlag = 0x10;
  return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kEntryPointFlag) != 0 &&
         symbol.st_shndx != SHN_UNDEF;
}

// Size alone cannot tell: code is padded, so a kernel that stores one value is no larger.
bool could_be_empty(uint64_t code_size) { return code_size != 0 && code_size <= 256; }

// Each list has the opcodes that set up the stack pointer, then EXIT, BPT.TRAP, BRA and NOP.

// From 7.0 on, an instruction has 128 bits, and starts with 12 of opcode and 4 of predicate.
bool is_idle(const std::vector<uint64_t>& words) {
  constexpr uint64_t kOpcodes[] = {0xa02, 0x624, 0xb82, 0x94d, 0x95c, 0x947, 0x918};
  constexpr uint64_t kNever = 0xf000;  // 7.0 starts each kernel with a shuffle that never runs
  for (size_t at = 0; at < words.size(); at += 2) {
    if ((words[at] & kNever) != kNever && !contains(kOpcodes, words[at] & 0xfff)) return false;
  }
  return true;
}

// On 5.x and 6.x it has 64 bits and ends with its opcode. Every fourth word only schedules.
bool is_idle_before_volta(const std::vector<uint64_t>& words) {
  constexpr uint64_t kOpcodes[] = {0x4c98, 0xe300, 0xe3a0, 0xe240, 0x50b0};
  for (size_t at = 0; at < words.size(); ++at) {
    if (at % 4 != 0 && !contains(kOpcodes, words[at] >> 48)) return false;
  }
  return true;
}

bool is_empty(const ElfFile& elf, const Elf64_Sym& symbol) {
  if (!could_be_empty(symbol.st_size) || symbol.st_shndx >= elf.sections().size()) return false;
  const auto words =
      elf.bytes().read_array<uint64_t>(elf.sections()[symbol.st_shndx].sh_offset + symbol.st_value,
                                       symbol.st_size / sizeof(uint64_t));
  const Elf64_Ehdr& header = elf.header();
  const bool before_volta =
      header.e_ident[EI_ABIVERSION] <= kLastAbiWithFlags && (header.e_flags & 0xff) < 70;
  return before_volta ? is_idle_before_volta(words) : is_idle(words);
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
