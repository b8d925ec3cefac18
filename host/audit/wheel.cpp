#include "audit/wheel.hpp"

#include <set>

#include "audit/library_names.hpp"
#include "audit/limits.hpp"
#include "audit/zip_archive.hpp"
#include "base/error.hpp"
#include "os/files.hpp"
#include "os/writing.hpp"

namespace archload::host::audit {
namespace {

bool leads_outside(const std::string& name) {
  return name.starts_with('/') || contains(split(name, "/\\"), "..");
}

// An installer moves NAME.data/platlib/ and purelib/ to the top.
std::string installed_path(const std::string& name) {
  Strings parts = split(name, "/");
  std::erase_if(parts, [](const std::string& part) { return part.empty() || part == "."; });
  if (parts.size() > 2 && parts[0].ends_with(".data") &&
      (parts[1] == "platlib" || parts[1] == "purelib")) {
    parts.erase(parts.begin(), parts.begin() + 2);
  }
  return join(parts, "/");
}

// By the sizes that the archive declares, so before anything is unpacked.
void require_within_limits(const ZipArchive& zip, const std::vector<ZipEntry>& libraries) {
  if (libraries.size() > limits::kLibraries) {
    zip.refuse(fmt::format("it holds more libraries than the limit of {}", limits::kLibraries));
  }
  uint64_t total = 0;
  for (const ZipEntry& entry : libraries) {
    if (entry.size > limits::kLibraryBytes) {
      zip.refuse(fmt::format("{} unpacks to {}, over the limit of {}", in_quotes(entry.name),
                             human_bytes(entry.size), human_bytes(limits::kLibraryBytes)));
    }
    if (split(entry.name, "/").size() > limits::kFolderDepth) {
      zip.refuse(fmt::format("its folders nest deeper than the limit of {}", limits::kFolderDepth));
    }
    total += entry.size;
  }
  if (total > limits::kUnpackedBytes) {
    zip.refuse(fmt::format("its libraries unpack to {}, over the limit of {}", human_bytes(total),
                           human_bytes(limits::kUnpackedBytes)));
  }
  if (total > limits::kBytesFreeToExpand && total / limits::kExpansion > zip.size()) {
    zip.refuse(fmt::format("its libraries unpack to {}, over the limit of {} times its own size",
                           human_bytes(total), limits::kExpansion));
  }
}

void unpack(const ZipArchive& zip, const ZipEntry& entry, const std::string& path,
            const os::DeferredInterruption& interruption) {
  try {
    os::make_folders(os::parent_path(path), os::Access::kOwner);
    os::write_new_file(path, "", os::Access::kOwner);
    zip.read(entry, [&](std::string_view chunk) {
      interruption.throw_if_waiting();
      os::append_to_file(path, chunk);
    });
  } catch (const os::WriteError& error) {
    const bool full = error.code() == std::errc::no_space_on_device;
    zip.refuse(printable(error.what()) + (full ? ". Set TMPDIR to a folder with more room" : ""));
  }
}

Strings read_requirements(const ZipArchive& zip) {
  constexpr std::string_view kField = "requires-dist:";
  std::string text;
  for (const ZipEntry& entry : zip.entries()) {
    const Strings parts = split(entry.name, "/");
    if (parts.size() != 2 || !parts[0].ends_with(".dist-info") || parts[1] != "METADATA") continue;
    if (entry.size > limits::kMetadataBytes) {
      zip.refuse(
          fmt::format("its METADATA is over the limit of {}", human_bytes(limits::kMetadataBytes)));
    }
    zip.read(entry, [&](std::string_view chunk) { text += chunk; });
    break;
  }
  std::set<std::string> names;
  for (const std::string& line : split(text, "\n")) {
    if (line.empty() || line == "\r") break;  // the description follows
    if (!lowercase(line).starts_with(kField)) continue;
    names.insert(normal_package_name(split(trim(line.substr(kField.size())), " [(<>=!~;@")[0]));
  }
  return {names.begin(), names.end()};
}

std::optional<Version> glibc_of_tag(const std::string& tag) {
  constexpr std::pair<const char*, Version> kOldNames[] = {
      {"manylinux1", {2, 5}}, {"manylinux2010", {2, 12}}, {"manylinux2014", {2, 17}}};
  const Strings parts = split(tag, "_");
  for (const auto& [name, glibc] : kOldNames) {
    if (parts[0] == name) return glibc;
  }
  if (parts[0] != "manylinux" || parts.size() < 3) return std::nullopt;
  return Version::parse(parts[1] + "." + parts[2]);
}

// From the file's name, which is all that an installer looks at.
void read_platform(const std::string& path, Wheel& wheel) {
  constexpr std::pair<const char*, const char*> kMachines[] = {
      {"_x86_64", "x86-64"}, {"_aarch64", "aarch64"}, {"_ppc64le", "ppc64"}, {"_riscv64", "riscv"}};
  const Strings fields = split(os::file_name(path), "-");
  if (fields.size() < 5) return;
  wheel.platform = fields.back().substr(0, fields.back().rfind('.'));
  for (const std::string& tag : split(wheel.platform, ".")) {
    const std::optional<Version> glibc = glibc_of_tag(tag);
    if (glibc && (!wheel.glibc || *glibc < *wheel.glibc)) wheel.glibc = glibc;
    for (const auto& [ending, machine] : kMachines) {
      if (tag.ends_with(ending)) wheel.machine = machine;
    }
  }
}

// Two entries of one name, or one that is both a file and a folder.
bool collides(const std::string& path, const std::set<std::string>& taken) {
  for (std::string above = path; above != "."; above = os::parent_path(above)) {
    if (taken.contains(above)) return true;
  }
  const auto below = taken.lower_bound(path + "/");
  return below != taken.end() && below->starts_with(path + "/");
}

}  // namespace

bool is_wheel(const std::string& path) {
  return lowercase(path).ends_with(".whl") && !os::is_folder(path);
}

std::string normal_package_name(std::string_view name) {
  return join(split_list(lowercase(name), "-_."), "-");
}

Wheel unpack_wheel(const std::string& path, const std::string& folder,
                   const os::DeferredInterruption& interruption) {
  const ZipArchive zip(path);
  Wheel wheel{.requirements = read_requirements(zip)};
  read_platform(path, wheel);

  const auto unsafe = [&](const ZipEntry& entry, const char* why) {
    wheel.problems.push_back({"unsafe-entry", Severity::kError,
                              fmt::format("{} {}, and was not unpacked.", entry.name, why)});
  };
  std::vector<ZipEntry> libraries;
  for (const ZipEntry& entry : zip.entries()) {
    if (leads_outside(entry.name)) {
      unsafe(entry, "leads outside the wheel");
    } else if (is_library_name(os::file_name(entry.name))) {
      libraries.push_back(entry);
    }
  }
  require_within_limits(zip, libraries);

  std::set<std::string> taken;
  for (const ZipEntry& entry : libraries) {
    const std::string installed = installed_path(entry.name);
    if (entry.is_link) {
      unsafe(entry, "is a symbolic link, which pip installs as a text file");
    } else if (collides(installed, taken)) {
      unsafe(entry, "takes the place of another entry");
    } else {
      taken.insert(installed);
      unpack(zip, entry, os::join_path(folder, installed), interruption);
    }
  }
  return wheel;
}

}  // namespace archload::host::audit
