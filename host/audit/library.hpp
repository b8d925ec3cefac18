// One file of a package, or one folder's cubins, fatbins and PTX files together.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/kernel_table.hpp"
#include "audit/split_libraries.hpp"
#include "images/contents.hpp"

namespace archload::host::audit {

struct LooseFile {
  std::string path;
  std::string shown;
  std::vector<ImageGroup> images;
};

struct Library {
  std::string path{};     // on disk
  std::string shown{};    // within the package
  std::string variant{};  // its folder's name, if that is a variant folder
  uint64_t bytes = 0;
  LibraryFacts facts{};
  std::vector<Container> further_containers{};

  FileKind kind = FileKind::kLibrary;
  std::vector<Container> embedded{};
  std::optional<DeviceCode> whole_code{};  // as Contents has it
  std::vector<LooseFile> loose_files{};    // a container's `file` is an index of these
  std::optional<InstalledPacks> packs{};   // if it was split; its code is then that of its packs

  std::vector<const Library*> bundled{};      // what it needs from the package, directly or not
  Strings external{};                         // the sonames that it needs from elsewhere
  std::optional<KernelTable> kernel_table{};  // if kernels were asked for

  // The format of the system that would load it.
  Format system() const {
    return format_by_name(path) == Format::kPe || facts.format == Format::kPe ? Format::kPe
                                                                              : Format::kElf;
  }
  // Whether the system loader would load it.
  bool is_linked() const { return kind == FileKind::kLibrary || kind == FileKind::kProgram; }
  // One of NVIDIA's libraries, by its name.
  bool is_nvidias() const;
  const DeviceCode& code() const { return whole_code ? *whole_code : facts.code; }
  // Also if none of it can be read.
  bool has_device_code() const;

  // As a loader sees it, with its further containers. Its variant is the folder in `shown`.
  static Library read(const std::string& path, const std::string& shown);
  // With its device code wherever that lies, as far as it matters to `gpus`.
  static Library examine(const std::string& path, const std::string& shown,
                         const std::vector<Version>& gpus);
};

// Nothing for a file that is not named as a library, and has neither device code nor a defect.
std::optional<Library> examine_if_relevant(const std::string& path, const std::string& shown,
                                           const std::vector<Version>& gpus);

void add_further_containers(Library& library);

}  // namespace archload::host::audit
