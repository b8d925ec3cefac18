#include "audit/wheel.hpp"

#include <set>

#include "audit/library_names.hpp"
#include "audit/limits.hpp"
#include "audit/zip_archive.hpp"
#include "base/error.hpp"
#include "images/contents.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"
#include "os/writing.hpp"
#include "packs/split_library.hpp"

namespace archload::host::audit {
namespace {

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

bool may_hold_device_code(const ZipArchive& zip, const ZipEntry& entry) {
  const Chance chance = chance_of_device_code(os::file_name(entry.name));
  return chance == Chance::kByItsName || packs::is_in_packs_folder(entry.name) ||
         (chance == Chance::kByItsStart && starts_like_binary(zip.start_of(entry, kStartBytes)));
}

// NAME.data/data/ is installed at the top of the environment, three folders above the packages.
void add_place_in_environment(const std::string& installed, Wheel& wheel) {
  const Strings parts = split(installed, "/");
  if (parts.size() < 3 || !parts[0].ends_with(".data") || parts[1] != "data") return;
  const std::string rest = join({parts.begin() + 2, parts.end()}, "/");
  wheel.aliases["../../../" + rest] = installed;
  wheel.aliases[parts[0] + "/" + rest] = installed;  // as NAME.data/scripts/ finds it
}

}  // namespace

bool leads_outside(const std::string& name) {
  // Windows reads a drive or a stream in a colon, and drops the spaces after "..".
  const bool on_windows_only =
      name.starts_with('\\') || contains(name, ':') || contains(split_list(name, "/\\"), "..");
  return name.starts_with('/') || contains(split(name, "/\\"), "..") ||
         os::by_system(false, on_windows_only);
}

std::string installed_path(const std::string& name) {
  Strings parts = split(name, "/");
  std::erase_if(parts, [](const std::string& part) { return part.empty() || part == "."; });
  if (parts.size() > 2 && parts[0].ends_with(".data") &&
      (parts[1] == "platlib" || parts[1] == "purelib")) {
    parts.erase(parts.begin(), parts.begin() + 2);
  }
  return join(parts, "/");
}

void require_within_limits(const ZipArchive& zip, const std::vector<ZipEntry>& entries) {
  const auto libraries = std::count_if(entries.begin(), entries.end(), [](const ZipEntry& entry) {
    return is_library_file_name(os::file_name(entry.name));
  });
  if (static_cast<uint64_t>(libraries) > limits::kLibraries) {
    zip.refuse(fmt::format("it holds more libraries than the limit of {}", limits::kLibraries));
  }
  uint64_t total = 0;
  for (const ZipEntry& entry : entries) {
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
    zip.refuse(fmt::format("it unpacks to {}, over the limit of {}", human_bytes(total),
                           human_bytes(limits::kUnpackedBytes)));
  }
}

std::string folder_for_unpacking() {
  const std::string place = folder_from_environment("TMPDIR");
  return os::is_folder(place) ? place : os::system_temporary_folder();
}

bool is_library_file_name(const std::string& name) {
  return format_by_name(name) != Format::kOther;
}

Wheel wheel_by_name(const std::string& path) {
  constexpr std::pair<const char*, const char*> kMachines[] = {
      {"_x86_64", "x86-64"}, {"_aarch64", "aarch64"}, {"_ppc64le", "ppc64"},
      {"_riscv64", "riscv"}, {"win_amd64", "x86-64"}, {"win_arm64", "aarch64"}};
  const std::string name = os::file_name(path);
  Strings fields = split(name.substr(0, name.rfind('.')), "-");
  Wheel wheel;
  if (fields.size() < 5) return wheel;
  // NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM[-LABEL], where only a build starts with a digit.
  if (fields.size() == (parse_number(fields[2].substr(0, 1)) ? 7 : 6)) {
    wheel.label = fields.back();
    fields.pop_back();
  }
  wheel.pythons = split(fields[fields.size() - 3], ".");
  wheel.abis = split(fields[fields.size() - 2], ".");
  wheel.platform = fields.back();
  if (wheel.platform.find("linux") != std::string::npos) wheel.format = Format::kElf;
  if (wheel.platform.starts_with("win")) wheel.format = Format::kPe;
  for (const std::string& tag : split(wheel.platform, ".")) {
    const std::optional<Version> glibc = glibc_of_tag(tag);
    if (glibc && (!wheel.glibc || *glibc < *wheel.glibc)) wheel.glibc = glibc;
    for (const auto& [ending, machine] : kMachines) {
      if (tag.ends_with(ending)) wheel.machine = machine;
    }
  }
  return wheel;
}

void add_mixed_folders(const std::string& installed, bool is_library,
                       std::set<std::string>& folders) {
  std::string above = is_library ? os::parent_path(installed) : installed;
  while ((above = os::parent_path(above)) != ".") folders.insert(above);
}

bool is_wheel(const std::string& path) {
  return lowercase(path).ends_with(".whl") && !os::is_folder(path);
}

std::string normal_package_name(std::string_view name) {
  return join(split_list(lowercase(name), "-_."), "-");
}

bool collides(const std::string& path, const std::set<std::string>& taken) {
  for (std::string above = path; above != "."; above = os::parent_path(above)) {
    if (taken.contains(above)) return true;
  }
  const auto below = taken.lower_bound(path + "/");
  return below != taken.end() && below->starts_with(path + "/");
}

void unpack_entry(const ZipArchive& zip, const ZipEntry& entry, const std::string& path,
                  const os::DeferredInterruption& interruption) {
  try {
    os::make_folders(os::parent_path(path), os::Access::kOwner);
    os::OutputFile file(path);
    zip.read(entry, [&](std::string_view chunk) {
      interruption.throw_if_waiting();
      file.append(chunk);
    });
    file.finish();
  } catch (const os::WriteError& error) {
    const bool full = error.code() == std::errc::no_space_on_device;
    zip.refuse(printable(error.what()) + (full ? ". Set TMPDIR to a folder with more room" : ""));
  }
}

Wheel unpack_wheel(const std::string& path, const std::string& folder,
                   const os::DeferredInterruption& interruption) {
  const ZipArchive zip(path, "audited");
  Wheel wheel = wheel_by_name(path);
  wheel.requirements = read_requirements(zip);

  const auto unsafe = [&](const ZipEntry& entry, const char* why) {
    wheel.problems.push_back({"unsafe-entry", Severity::kError,
                              fmt::format("{} {}, and was not unpacked.", entry.name, why)});
  };
  std::vector<ZipEntry> libraries;
  for (const ZipEntry& entry : zip.entries()) {
    if (leads_outside(entry.name)) {
      unsafe(entry, "leads outside the wheel");
    } else if (!entry.name.ends_with('/')) {
      const bool is_library = is_library_file_name(os::file_name(entry.name));
      add_mixed_folders(installed_path(entry.name), is_library, wheel.mixed_folders);
      if (may_hold_device_code(zip, entry)) libraries.push_back(entry);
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
      add_place_in_environment(installed, wheel);
      unpack_entry(zip, entry, os::join_path(folder, installed), interruption);
    }
  }
  return wheel;
}

}  // namespace archload::host::audit
