#include "os/linux/loader_errors.hpp"

#include <string_view>

#include "base/text.hpp"

namespace archload::host::os {
namespace {

struct KnownRefusal {
  std::string_view start;  // of the words that follow the file's name
  const char* remedy;
  Refusal refusal = Refusal::kOther;
};

constexpr const char* kMoreMemory = "Free some memory, or raise its limit (ulimit -v).";
constexpr const char* kMoreMappings =
    "Raise vm.max_map_count, and check that no security policy, such as SELinux, forbids it.";
constexpr const char* kTextRelocations =
    "Its code is patched as it loads, which SELinux forbids. Rebuild it with -fPIC.";
constexpr const char* kPageSize =
    "It is laid out for smaller pages than this system's, or was stripped after patchelf. Link it "
    "again, with -Wl,-z,max-page-size=65536.";
constexpr const char* kDamaged = "The file is damaged, or is no library. Install it again.";
constexpr const char* kOtherSystem = "It is for another system. Install the build for this one.";
constexpr const char* kOtherLinker =
    "Its linker wrote what this glibc cannot read. Use a build made on an older system, with "
    "-fPIC.";
constexpr const char* kProtectedSymbols =
    "Rebuild it and the program with -fPIC, so that they agree on protected symbols.";

// From glibc's elf/dl-*.c. The first row that matches counts.
constexpr KnownRefusal kRefusals[] = {
    {"undefined symbol: ",
     "Link it to the library that defines that, or install the version that it was built with.",
     Refusal::kMissingSymbol},
    {"version `", "Install a newer release of that library."},
    {"symbol ", "Install the release of that library that it was built with."},
    {"cannot open shared object file: Permission denied",
     "Let this user read that file, and enter the folders above it."},
    {"cannot open shared object file: Operation not permitted",
     "A security policy, such as fapolicyd's, forbids it. Have the file trusted."},
    {"cannot open shared object file: Too many open files",
     "Close some files, or raise their limit (ulimit -n)."},
    {"cannot open shared object file: Cannot allocate memory", kMoreMemory},
    {"cannot open shared object file",
     "Put its folder on LD_LIBRARY_PATH before the process starts.", Refusal::kMissingFile},
    {"cannot enable executable stack",
     "Link it with -Wl,-z,noexecstack or run `patchelf --clear-execstack` on it; if it does run "
     "code on the stack, start the process with GLIBC_TUNABLES=glibc.rtld.execstack=2."},
    {"cannot allocate memory in static TLS block",
     "Name that file in LD_PRELOAD, make room with GLIBC_TUNABLES=glibc.rtld.optional_static_tls="
     "BYTES, or rebuild it without -ftls-model=initial-exec."},
    {"failed to map segment",
     "Move it to a file system that is not mounted noexec, and check the memory limit (ulimit "
     "-v)."},
    {"cannot map zero-fill pages", kMoreMemory},
    {"cannot change memory protections", kMoreMappings},
    {"cannot apply additional memory protection", kMoreMappings},
    {"cannot make segment writable", kTextRelocations},
    {"cannot restore segment prot", kTextRelocations},
    {"ELF load command", kPageSize},
    {"CPU ISA level is lower than required",
     "It needs a newer processor. Use a build made with a lower -march."},
    {"rebuild shared object with",
     "This process enforces control-flow protection. Rebuild it with -fcf-protection."},
    {"shared object cannot be dlopen()ed",
     "Link it without -z nodlopen, or name it in LD_PRELOAD."},
    {"cannot dynamically load", "It is a program. Link it with -shared."},
    {"only ET_DYN and ET_EXEC", "It is an object file. Link it with -shared."},
    {"wrong ELF class", "It is a 32-bit library. Install the 64-bit one."},
    {"ELF file OS ABI invalid", kOtherSystem},
    {"ELF file data encoding", kOtherSystem},
    {"ELF file ABI version invalid", kOtherLinker},
    {"unexpected reloc type", kOtherLinker},
    {"unexpected PLT reloc type", kOtherLinker},
    {"unsupported version", kOtherLinker},
    {"DT_RELR without", "Link it again, with -Wl,-z,pack-relative-relocs or without packing."},
    {"error due to GNU_PROPERTY_1_NEEDED_INDIRECT_EXTERN_ACCESS", kProtectedSymbols},
    {"non-canonical reference to canonical protected function", kProtectedSymbols},
    {"DST not allowed", "A set-user-ID program cannot use $ORIGIN. Link it with absolute paths."},
    {"cannot read file data", "Check that it is a regular file, on a disk that can be read."},
    {"cannot stat shared object", "Check the disk or the network share that holds it."},
    {"invalid ELF header", kDamaged},
    {"file too short", kDamaged},
    {"nonzero padding in e_ident", kDamaged},
    {"ELF file", kDamaged},
    {"object file has no", kDamaged},
    {"cannot allocate", kMoreMemory},
    {"cannot create", kMoreMemory},
    {"cannot extend global scope", kMoreMemory},
    {"out of memory", kMoreMemory}};

}  // namespace

LoaderError read_refusal(const std::string& words) {
  LoaderError error(words, "Run it with LD_DEBUG=libs,files to see how far the loader gets.");
  const std::string after_a_file = ": " + words;  // not every message starts with one
  for (const KnownRefusal& known : kRefusals) {
    const size_t at = after_a_file.rfind(": " + std::string(known.start));
    if (at == std::string::npos) continue;
    error.refusal = known.refusal;
    error.remedy = known.remedy;
    error.file = at == 0 ? "" : words.substr(0, at - 2);
    error.reason = words.substr(at);
    if (error.refusal == Refusal::kMissingSymbol) {
      // "NAME" or "NAME, version VERSION"
      const Strings parts = split(error.reason.substr(known.start.size()), ", ");
      error.symbol = parts.front();
      if (parts.size() > 1) error.symbol_version = parts.back();
    }
    break;
  }
  return error;
}

}  // namespace archload::host::os
