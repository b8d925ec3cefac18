// `archload fatbin`, which needs no toolkit. It writes the bytes that NVIDIA's fatbinary does.
#include <map>

#include "base/error.hpp"
#include "binary/containers.hpp"
#include "binary/elf_file.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "images/contents.hpp"
#include "os/writing.hpp"

namespace archload::host::cli {
namespace {

template <class Plain>
std::string raw_bytes(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string padded_to_words(std::string bytes) {
  bytes.resize((bytes.size() + 7) / 8 * 8);
  return bytes;
}

std::string entry_for(const Image& image, const Bytes& file) {
  constexpr uint16_t kEntryVersion = 0x101;
  constexpr uint64_t kLinux64Flags = 0x11;
  constexpr uint64_t kCompatibilityFlag = 0x1000000;
  const Version gpu = image.arch.capability;
  const bool is_ptx = image.kind == ImageKind::kPtx;
  EntryHeader header{};
  header.kind = is_ptx ? kPtxEntry : kSassEntry;
  header.unused_2 = kEntryVersion;
  header.arch = gpu.major * 10 + gpu.minor;
  header.flags = kLinux64Flags | (image.arch.suffix == 'a' ? kExactArchFlag : 0) |
                 (image.arch.suffix == 'f' ? kFamilyArchFlag : 0);
  Version format = image.isa;
  // For PTX, the driver's options. From 10.0 on, what tells the driver where a cubin can run.
  std::optional<std::string> options = is_ptx ? std::optional<std::string>("") : std::nullopt;
  if (!is_ptx) {
    const ElfFile elf(file, ElfFile::Sections::kCubin);
    format = {1, elf.header().e_ident[EI_ABIVERSION]};
    if (const Elf64_Shdr* section = elf.section(".nv.compat"); section && gpu.major >= 10) {
      options = file.read_text(section->sh_offset, section->sh_size);
      header.flags |= kCompatibilityFlag;
    }
  }
  header.major = format.major;
  header.minor = format.minor;
  std::string rest(kFullHeaderSize - sizeof header, '\0');
  if (options) {
    header.options_offset = kFullHeaderSize;
    const TextPlace place{kFullHeaderSize + sizeof place, static_cast<uint32_t>(options->size())};
    rest += padded_to_words(raw_bytes(place) + '\0' + *options);
  }
  const std::string payload =
      padded_to_words(file.read_text(0, file.size()) + std::string(is_ptx ? 1 : 0, '\0'));
  header.header_size = sizeof header + rest.size();
  header.payload_size = payload.size();
  return raw_bytes(header) + rest + payload;
}

Contents read_loose_file(const std::string& path) {
  Contents contents = read_contents(path, {});
  if (contents.facts.defect) {
    fail(ARCHLOAD_UNUSABLE, "{} {}.", path, contents.facts.defect->detail);
  }
  if (!is_loose(contents.kind) || contents.facts.code.containers.size() != 1) {
    fail(ARCHLOAD_UNUSABLE, "{} is not one cubin, PTX file or fatbin.", path);
  }
  return contents;
}

}  // namespace

int fatbin(const Strings& files, const std::string& output, bool json) {
  std::string entries;
  std::map<std::string, std::string> file_by_image;
  for (const std::string& path : files) {
    if (os::identify(path) && os::identify(path) == os::identify(output)) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} is also the output, and was left as it is.", path);
    }
    const Contents contents = read_loose_file(path);
    const Container& container = contents.facts.code.containers[0];
    for (const Image& image : container.images) {
      const std::string name = fmt::format("{} {}", image_kind_name(image.kind), image.arch.text());
      if (const auto [earlier, is_new] = file_by_image.emplace(name, path); !is_new) {
        fail(ARCHLOAD_UNUSABLE,
             "{} and {} are both {}, and the driver would take only one. Give different kernels a "
             "fatbin each.",
             earlier->second, path, name);
      }
    }
    const FileBytes file(path);
    entries += contents.kind == FileKind::kFatbin
                   ? file.read_text(container.entries_offset(), container.entries_size)
                   : entry_for(container.images[0], file);
  }
  const ContainerHeader header{kContainerMagic, 1, sizeof header, entries.size()};
  const std::string path = os::absolute_path(output);
  os::make_folders(os::parent_path(path), os::Access::kByUmask);
  const os::TemporaryFolder folder(path + ".");
  const std::string draft = os::join_path(folder.path(), "fatbin");
  os::write_new_file(draft, raw_bytes(header) + entries, os::Access::kByUmask);
  os::replace_file(draft, path);
  Strings images;
  for (const auto& [name, file] : file_by_image) images.push_back(name);
  if (json) {
    print_json({{"path", path}, {"images", images}});
  } else {
    print_line("Wrote {}: {}", output, join(images, ", "));
  }
  return kYes;
}

}  // namespace archload::host::cli
