// Taking the libraries out of a wheel, and reading what it promises.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/zip_archive.hpp"
#include "base/problem.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "binary/format.hpp"
#include "os/interruption.hpp"

namespace archload::host::audit {

struct Wheel {
  std::string platform{};                 // its tag, such as "manylinux_2_28_x86_64"
  std::string machine{};                  // empty if the tag names none that we know
  std::optional<Version> glibc{};         // the oldest that the tag promises to run on
  Format format = Format::kOther;         // of the platform's libraries, if it is Linux or Windows
  Strings pythons{};                      // its tags, such as "cp310"
  Strings abis{};                         // such as "abi3"
  std::set<std::string> mixed_folders{};  // those that hold more than libraries
  Strings requirements{};                 // the packages' names, in lower case and with `-` for `_`
  std::string label{};                    // of a variant wheel, such as "sm90"
  bool is_conda = false;
  // Further names that files have once installed, with the files' own.
  std::map<std::string, std::string> aliases{};
  std::vector<Problem> problems{};
};

bool is_wheel(const std::string& path);

// What the file's name says, which is all that an installer looks at.
Wheel wheel_by_name(const std::string& path);

// For Linux or for Windows.
bool is_library_file_name(const std::string& name);

// Of an entry's name.
bool leads_outside(const std::string& name);
// An installer moves NAME.data/platlib/ and purelib/ to the top.
std::string installed_path(const std::string& name);

// Adds the folders above an installed path, but for a library's own.
void add_mixed_folders(const std::string& installed, bool is_library,
                       std::set<std::string>& folders);

// By the sizes that the archive declares, so before anything is unpacked. Throws HostError.
void require_within_limits(const ZipArchive& zip, const std::vector<ZipEntry>& entries);

// TMPDIR, or else /tmp.
std::string folder_for_unpacking();

// Two entries of one name, or one that is both a file and a folder.
bool collides(const std::string& path, const std::set<std::string>& taken);

// Writes an entry to a new file. Throws HostError.
void unpack_entry(const ZipArchive& zip, const ZipEntry& entry, const std::string& path,
                  const os::DeferredInterruption& interruption);

// Writes what may hold device code into `folder`, laid out as an installer would. Throws HostError.
Wheel unpack_wheel(const std::string& path, const std::string& folder,
                   const os::DeferredInterruption& interruption);

std::string normal_package_name(std::string_view name);

}  // namespace archload::host::audit
