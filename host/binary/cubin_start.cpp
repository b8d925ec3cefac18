// ptxas and nvlink write the header, the sections' names, the symbols' names, the symbols,
// .debug_frame, notes and .nv.info, and only then code. The section table, which would say so,
// comes last.
#include "binary/cubin_start.hpp"

#include "binary/cubin_format.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kStartOfFrameRecord = 0xffffffff;

template <class T>
T read_leading(LeadingBytes& bytes, size_t at) {
  return MemoryBytes(bytes.first(at + sizeof(T))).read<T>(at);
}

bool has_at(LeadingBytes& bytes, size_t at, std::string_view wanted) {
  const std::string_view known = bytes.first(at + wanted.size());
  return known.size() >= at && known.substr(at).starts_with(wanted);
}

// npos if it is not there.
size_t find_leading(LeadingBytes& bytes, std::string_view wanted, size_t from) {
  while (from < limits::kSymbolTextBytes) {
    const std::string_view known = bytes.first(from + wanted.size());
    if (known.size() < from + wanted.size()) break;
    if (const size_t at = known.find(wanted, from); at != std::string_view::npos) return at;
    from = known.size() - wanted.size() + 1;
  }
  return std::string_view::npos;
}

struct NameTable {
  size_t begin;
  size_t end;
};

std::optional<NameTable> find_symbol_names(LeadingBytes& cubin) {
  if (!has_at(cubin, sizeof(Elf64_Ehdr), "\0.shstrtab\0.strtab\0.symtab\0"sv)) return std::nullopt;
  // A table starts and ends with a zero. Some names are padded with zeros too, so its first name
  // must be a known one: prototypes such as "#ii" lead if there are any.
  size_t begin = sizeof(Elf64_Ehdr);
  const auto leads = [&](std::string_view name) { return has_at(cubin, begin + 1, name); };
  do {
    begin = find_leading(cubin, "\0\0"sv, begin);
    if (begin == std::string_view::npos) return std::nullopt;
    while (read_leading<char>(cubin, begin + 1) == '\0') ++begin;
  } while (!leads("#") && !leads(".shstrtab") && !leads(".note.nv.tkinfo"));
  constexpr char kNullSymbol[sizeof(Elf64_Sym)] = {};
  const size_t end = find_leading(cubin, {kNullSymbol, sizeof kNullSymbol}, begin);
  if (end == std::string_view::npos) return std::nullopt;
  return NameTable{begin, end};
}

// Moves `at` past .debug_frame. Counts the functions whose frame is that of two instructions.
size_t count_stub_frames(LeadingBytes& cubin, size_t& at) {
  // Two steps of one instruction and the frame's address. Before 9.0, a step back follows.
  constexpr auto kTwoSteps = "\x04\x04\0\0\0\x04\x04\0\0\0\x0c\x81\x80\x80\x28\0"sv;
  constexpr auto kStepBack = "\x04\xfc\xff\xff\x3f\0"sv;
  constexpr size_t kLengthAt = 4, kBodyAt = 12, kCodeSizeAt = 28, kStepsAt = 36;
  size_t count = 0;
  while (read_leading<uint32_t>(cubin, at) == kStartOfFrameRecord) {
    const size_t rest = at + kStepsAt + kTwoSteps.size();
    if (has_at(cubin, at + kStepsAt, kTwoSteps) &&
        could_be_empty(read_leading<uint64_t>(cubin, at + kCodeSizeAt)) &&
        (has_at(cubin, rest, "\0"sv) || has_at(cubin, rest, kStepBack))) {
      ++count;
    }
    at += kBodyAt + read_leading<uint32_t>(cubin, at + kLengthAt);
  }
  return count;
}

// Of the functions whose attributes follow, those that can return after their second instruction.
size_t count_late_exits(LeadingBytes& cubin, size_t at) {
  struct Attribute {
    uint8_t format;
    uint8_t id;
    uint16_t value;
  };
  constexpr uint8_t kSized = 4;  // in this format, `value` bytes follow
  constexpr uint8_t kExitOffsets = 0x1c;
  constexpr uint32_t kSecondInstruction = 16;
  constexpr auto kOwner = "NVIDIA Corp\0"sv;

  while (has_at(cubin, at + 3 * sizeof(uint32_t), kOwner)) {
    const size_t content = read_leading<uint32_t>(cubin, at + sizeof(uint32_t));
    at += 3 * sizeof(uint32_t) + kOwner.size() + (content + 3) / 4 * 4;
  }
  for (size_t count = 0;;) {
    const auto attribute = read_leading<Attribute>(cubin, at);
    if (attribute.format == 0 || attribute.format > kSized) return count;
    at += sizeof attribute;
    if (attribute.format != kSized) continue;
    if (attribute.id == kExitOffsets && (attribute.value != sizeof kSecondInstruction ||
                                         read_leading<uint32_t>(cubin, at) != kSecondInstruction)) {
      ++count;
    }
    at += attribute.value;
  }
}

// CUB puts it into every translation unit.
bool is_cubs_empty_kernel(std::string_view name) {
  return name.starts_with("_ZN3cub") && name.ends_with("11EmptyKernelIvEEvv");
}

// Whether the kernels that are marked as empty for their size really are. Two tables must agree:
// the compiler may move a frame's steps, and a kernel without an exit may be a loop.
bool are_all_empty(LeadingBytes& cubin, size_t at, const std::vector<Kernel>& kernels) {
  const auto is_certain = [](const Kernel& kernel) {
    return !kernel.empty || is_cubs_empty_kernel(kernel.name);
  };
  if (std::ranges::all_of(kernels, is_certain)) return true;
  const auto small = static_cast<size_t>(std::ranges::count(kernels, true, &Kernel::empty));
  return count_stub_frames(cubin, at) == small &&
         count_late_exits(cubin, at) == kernels.size() - small;
}

}  // namespace

std::optional<std::vector<Kernel>> read_leading_kernels(LeadingBytes& cubin) {
  if (!identify_elf(MemoryBytes(cubin.first(sizeof(Elf64_Ehdr)))).readable) return std::nullopt;
  const auto header = read_leading<Elf64_Ehdr>(cubin, 0);
  const std::optional<NameTable> names = find_symbol_names(cubin);
  if (!names) return std::nullopt;
  size_t at = (names->end + sizeof(Elf64_Sym)) / alignof(Elf64_Sym) * alignof(Elf64_Sym);
  while (read_leading<uint64_t>(cubin, at) == 0) at += sizeof(uint64_t);

  std::vector<Kernel> kernels;
  uint64_t text_read = 0;
  for (uint64_t count = 0; count < limits::kSymbols; ++count, at += sizeof(Elf64_Sym)) {
    const std::string_view known = cubin.first(at + sizeof(Elf64_Sym));
    const auto symbol = MemoryBytes(known).read<Elf64_Sym>(at);
    if (symbol.st_name == kStartOfFrameRecord) {
      if (are_all_empty(cubin, at, kernels)) return kernels;
      break;
    }
    if (symbol.st_name >= names->end - names->begin || symbol.st_shndx >= header.e_shnum) break;
    // Every symbol is checked, as a few names could start after a zero by chance.
    const char* name = known.data() + names->begin + symbol.st_name;
    if (symbol.st_name != 0 && (name[-1] != '\0' || name[0] == '\0')) break;
    if (!is_kernel(symbol)) continue;
    text_read += kernels.emplace_back(Kernel{name, could_be_empty(symbol.st_size)}).name.size();
    if (text_read > limits::kSymbolTextBytes) break;
  }
  return std::nullopt;
}

std::optional<Version> read_source_capability(LeadingBytes& cubin) {
  // The type and owner of .note.nv.cuinfo, which follows .debug_frame, and its version.
  constexpr auto kNote = "\xe8\x03\0\0NVIDIA Corp\0\x02\0"sv;

  const MemoryBytes start(cubin.first(sizeof(Elf64_Ehdr)));
  if (!identify_elf(start).readable) return std::nullopt;
  const auto header = start.read<Elf64_Ehdr>(0);
  int number = static_cast<int>(header.e_flags >> 16 & 0xff);
  if (header.e_ident[EI_ABIVERSION] > kLastAbiWithFlags) {
    const size_t at = find_leading(cubin, kNote, sizeof header);
    if (at == std::string_view::npos) return std::nullopt;
    number = read_leading<uint16_t>(cubin, at + kNote.size());
  }
  if (number == 0) return std::nullopt;
  return Version{number / 10, number % 10};
}

}  // namespace archload::host
