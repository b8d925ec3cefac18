#include "fuzz/image_properties.hpp"

#include <functional>

#include "binary/containers.hpp"
#include "binary/pe_file.hpp"
#include "cuda/coverage.hpp"
#include "fuzz/forged.hpp"
#include "fuzz/properties.hpp"
#include "images/contents.hpp"
#include "images/embedded.hpp"
#include "images/further_containers.hpp"
#include "images/tar.hpp"
#include "images/unpacker.hpp"

namespace archload::test {
namespace {

using namespace archload::host;

LibraryFacts facts_of(const Bytes& bytes) { return read_any_library(bytes); }

bool check_kernels(const std::function<std::vector<Kernel>()>& read, uint64_t room) {
  try {
    const std::vector<Kernel> kernels = read();
    require(kernels.size() <= room, "each kernel takes room in its image");
    for (const Kernel& kernel : kernels) {
      require(kernel_family(kernel.name).empty() == kernel.name.empty(), "a kernel has a family");
      require(lasting_kernel_name(kernel.name).size() <= kernel.name.size(), "names do not grow");
    }
    return !kernels.empty();
  } catch (const BadFile&) {
    return false;
  }
}

}  // namespace

bool check_pe(std::string_view file) {
  const MemoryBytes bytes(file);
  const LibraryFacts facts = facts_of(bytes);
  if (facts.format != Format::kPe) return false;
  require(read_library(bytes).defect && !facts.loadable_here(), "a PE file is never loaded here");
  if (facts.defect) {
    require(!facts.defect->detail.empty() && facts.flaw, "a defect is described");
    return false;
  }
  require(read_library(bytes, Depth::kLinkage, facts.format).linkage == facts.linkage,
          "reading less finds the same dependencies");
  check_device_code(facts.code, file.size());
  try {
    const PeFile pe(bytes);
    if (!facts.linkage.needed.empty()) pe.imports_from(facts.linkage.needed.back());
    require(pe.imports_from("").empty() || contains(facts.linkage.needed, ""),
            "symbols come only from what is needed");
    return !pe.exports().empty();
  } catch (const BadFile&) {
    return false;
  }
}

bool check_cubin(std::string_view input) {
  const MemoryBytes bytes(input);
  bool read = check_kernels([&] { return read_cubin_kernels(bytes); }, input.size());
  check_kernels([&] { return read_ptx_kernels(input); }, input.size());
  check_kernels([&] { return std::vector<Kernel>{{std::string(input)}}; }, 1);
  Unpacker unpacker(bytes);
  for (const Container& unit : read_containers(bytes, {0, input.size()}).containers) {
    for (const Image& image : unit.images) {
      read |= check_kernels([&] { return unpacker.kernels_of(image); }, image.unpacked_size);
    }
  }
  return read;
}

bool check_contents(std::string_view input) {
  const MemoryBytes bytes(input);
  const auto lie_within = [&](const std::vector<Container>& containers) {
    for (const Container& container : containers) {
      for (const Image& image : container.images) {
        require(bytes.holds(image.entry.offset, image.entry.size()), "an image lies in its file");
      }
    }
  };
  bool read = false;
  for (const char* name : {"k.cubin", "k.ptx", "libk.so", "k"}) {
    const Contents contents = read_contents(bytes, name, {{10, 3}});
    require(!contents.facts.defect || !contents.facts.defect->detail.empty(),
            "a defect is described");
    require(!is_loose(contents.kind) || contents.facts.defect || contents.code.has_section ||
                !contents.code.containers.empty(),
            "a loose file is judged or named");
    if (contents.facts.defect) continue;
    lie_within(contents.code.containers);
    check_device_code(contents.code, 2 * input.size());
    read = read || !contents.code.containers.empty();
  }
  uint64_t reached = 0;
  const std::vector<Container> embedded = find_embedded(bytes, {{0, input.size()}});
  lie_within(embedded);
  for (const Container& container : embedded) {
    require(container.images.empty() || container.offset >= reached, "embedded code is found once");
    reached = container.end();
  }
  return read;
}

bool check_tar(std::string_view input) {
  constexpr uint64_t kMostBytes = 1 << 20;
  bool read = false;
  for (const std::string& packed : {zstd_frame(std::string(input)), std::string(input)}) {
    const MemoryBytes bytes(packed);
    ZstdTarReader tar(bytes, kMostBytes);
    uint64_t total = 0;
    try {
      while (const std::optional<TarEntry> entry = tar.next()) {
        total += entry->size;
        require(total <= kMostBytes, "no more is unpacked than the limit");
        require(tar.read(kMostBytes).size() == entry->size, "an entry has its declared size");
      }
      read = read || total != 0;
    } catch (const BadFile&) {
      continue;
    }
  }
  return read;
}

std::string sample_containers() {
  const std::string code = cubin({"_ZN7cutlass6KernelINS_4gemm2OpEEEvv", "idle{}"});
  return container({entry("sass 80 lz4", code), entry("sass 90a zstd", code),
                    entry("ptx 100", ptx({"_ZN12_GLOBAL__N_11kEv"}))}) +
         std::string(24, '\0') + container({entry("sass 120", code)}) +
         container({concatenated({entry("sass 80", code), entry("sass 100f", code)})}) +
         container({entry("sass 75", ""), entry("lto 90", "")});
}

std::string sample_dll() {
  const std::string code = container({entry("sass 80", "\177ELF"), entry("sass 90", "\177ELF")});
  return Dll{code, code, code, {"cudart64_12.dll", "KERNEL32.dll"}, {"PyInit_ops", "run"}}.bytes();
}

}  // namespace archload::test
