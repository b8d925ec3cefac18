#include "audit/conda.hpp"

#include "audit/limits.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "images/contents.hpp"
#include "images/tar.hpp"
#include "os/files.hpp"
#include "os/output_file.hpp"
#include "os/writing.hpp"

namespace archload::host::audit {
namespace {

class CondaUnpacker {
 public:
  CondaUnpacker(const std::string& path, std::string folder,
                const os::DeferredInterruption& interruption)
      : zip_(path, "audited"), folder_(std::move(folder)), interruption_(interruption) {}

  Wheel run() {
    try {
      each_entry("info-", &CondaUnpacker::take_index);
      each_entry("pkg-", &CondaUnpacker::take_file);
    } catch (const BadFile& bad) {
      zip_.refuse(bad.what());
    } catch (const Json::exception&) {
      zip_.refuse("its info/index.json makes no sense");
    } catch (const os::WriteError& error) {
      zip_.refuse(printable(error.what()));
    }
    resolve_links();
    return std::move(package_);
  }

 private:
  using Take = void (CondaUnpacker::*)(const TarEntry&, ZstdTarReader&);

  void each_entry(const std::string& prefix, Take take) {
    const auto part = std::ranges::find_if(zip_.entries(), [&](const ZipEntry& entry) {
      return entry.name.starts_with(prefix) && entry.name.ends_with(".tar.zst");
    });
    if (part == zip_.entries().end()) zip_.refuse("it has no " + prefix + "NAME.tar.zst");
    require_within_limits(zip_, {*part});
    const std::string packed = os::join_path(os::parent_path(folder_), prefix + "packed");
    unpack_entry(zip_, *part, packed, interruption_);
    const FileBytes bytes(packed);
    ZstdTarReader tar(bytes, std::clamp(zip_.size() * limits::kExpansion,
                                        limits::kBytesFreeToExpand, limits::kUnpackedBytes));
    for (uint64_t count = 0; const std::optional<TarEntry> entry = tar.next();) {
      interruption_.throw_if_waiting();
      if (++count > limits::kEntries || split(entry->name, "/").size() > limits::kFolderDepth) {
        zip_.refuse(fmt::format("it is over the limit of {} entries or {} levels", limits::kEntries,
                                limits::kFolderDepth));
      }
      (this->*take)(*entry, tar);
    }
  }

  void take_index(const TarEntry& entry, ZstdTarReader& tar) {
    constexpr std::pair<const char*, const char*> kMachines[] = {
        {"-64", "x86-64"}, {"-aarch64", "aarch64"}, {"-arm64", "aarch64"}, {"-ppc64le", "ppc64"}};
    if (installed_path(entry.name) != "info/index.json") return;
    const nlohmann::json index = nlohmann::json::parse(tar.read(entry.size));
    package_.platform = index.value("subdir", "");
    if (package_.platform.starts_with("linux-")) package_.format = Format::kElf;
    if (package_.platform.starts_with("win-")) package_.format = Format::kPe;
    for (const auto& [ending, machine] : kMachines) {
      if (package_.platform.ends_with(ending)) package_.machine = machine;
    }
    for (const std::string& need : index.value("depends", Strings{})) {
      const Strings words = split(need, " <>=,");
      package_.requirements.push_back(normal_package_name(words[0]));
      if (need.starts_with("__glibc >=")) package_.glibc = Version::parse(words[3]);
    }
  }

  void take_file(const TarEntry& entry, ZstdTarReader& tar) {
    const std::string name = installed_path(entry.name);
    if (entry.type == TarEntry::Type::kOther) return;
    if (leads_outside(entry.name)) return note_unsafe(entry, "leads outside the package");
    add_mixed_folders(name, is_library_file_name(os::file_name(name)), package_.mixed_folders);
    if (entry.type != TarEntry::Type::kFile) {
      const bool is_hard = entry.type == TarEntry::Type::kHardLink;
      links_[name] =
          os::normal_path(os::join_path(is_hard ? "" : os::parent_path(name), entry.target));
      return;
    }
    const Chance chance = chance_of_device_code(os::file_name(name));
    std::string piece = tar.read(kStartBytes);
    if (chance == Chance::kNone || (chance == Chance::kByItsStart && !starts_like_binary(piece))) {
      return;
    }
    if (name.empty() || collides(name, taken_)) {
      return note_unsafe(entry, "takes the place of another entry");
    }
    taken_.insert(name);
    const std::string path = os::join_path(folder_, name);
    os::make_folders(os::parent_path(path), os::Access::kOwner);
    os::OutputFile file(path);
    for (; !piece.empty(); piece = tar.read(entry.size)) {
      interruption_.throw_if_waiting();
      file.append(piece);
    }
    file.finish();
  }

  void note_unsafe(const TarEntry& entry, const char* why) {
    package_.problems.push_back({"unsafe-entry", Severity::kError,
                                 fmt::format("{} {}, and was not unpacked.", entry.name, why)});
  }

  // One that leads to another package's file is dropped.
  void resolve_links() {
    constexpr int kMostLinks = 40;
    for (const auto& [name, first] : links_) {
      std::string target = first;
      for (int step = 0; step < kMostLinks && links_.contains(target); ++step) {
        target = links_.at(target);
      }
      if (taken_.contains(target) && !taken_.contains(name)) package_.aliases[name] = target;
    }
  }

  const ZipArchive zip_;
  const std::string folder_;
  const os::DeferredInterruption& interruption_;
  Wheel package_{.is_conda = true};
  std::set<std::string> taken_;
  std::map<std::string, std::string> links_;
};

}  // namespace

bool is_conda_package(const std::string& path) {
  return lowercase(path).ends_with(".conda") && !os::is_folder(path);
}

Wheel unpack_conda_package(const std::string& path, const std::string& folder,
                           const os::DeferredInterruption& interruption) {
  return CondaUnpacker(path, folder, interruption).run();
}

}  // namespace archload::host::audit
