#include "audit/device_wheels.hpp"

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/writing.hpp"

namespace archload::host::audit {
namespace {

// The file name of the host wheel that it would belong to, or empty.
std::string host_name_of(const std::string& path) {
  const std::string name = os::file_name(path);
  const size_t end = name.find('-');
  const size_t start = name.rfind('_', end);
  if (!is_wheel(path) || end == std::string::npos || start == std::string::npos) return "";
  const std::string pack = name.substr(start + 1, end - start - 1);
  return pack == "other" || Arch::from_folder(pack) ? name.substr(0, start) + name.substr(end) : "";
}

bool holds_packs_alone(const std::string& path) {
  try {
    const ZipArchive zip(path, "audited");
    const auto is_pack = [](const ZipEntry& entry) {
      return packs::is_in_packs_folder(entry.name);
    };
    const auto is_filler = [](const ZipEntry& entry) { return entry.name.ends_with(".filler"); };
    return std::ranges::any_of(zip.entries(), is_pack) &&
           std::ranges::none_of(zip.entries(), is_filler);
  } catch (const HostError&) {
    return false;  // and its own audit says why
  }
}

}  // namespace

Strings take_device_wheels(Strings& paths) {
  Strings device_wheels;
  std::erase_if(paths, [&](const std::string& path) {
    if (host_name_of(path).empty() || !holds_packs_alone(path)) return false;
    append_unique(device_wheels, path);
    return true;
  });
  for (const std::string& path : device_wheels) {
    const std::string host = host_name_of(path);
    if (std::ranges::none_of(paths,
                             [&](const auto& each) { return os::file_name(each) == host; })) {
      fail(ARCHLOAD_INVALID_ARGUMENT,
           "{} holds packs of a split wheel. Name its host wheel too: {}", printable(path),
           printable(host));
    }
  }
  return device_wheels;
}

void unpack_device_wheels(const std::string& host, const Strings& device_wheels,
                          const std::string& folder, const os::DeferredInterruption& interruption,
                          Wheel& wheel) {
  // Those in its own folder first, in case two sets of one name are audited.
  Strings ordered = device_wheels;
  std::ranges::stable_partition(ordered, [&](const std::string& path) {
    return os::parent_path(path) == os::parent_path(host);
  });
  std::set<std::string> unpacked;
  for (const std::string& path : ordered) {
    const std::string name = os::file_name(path);
    if (host_name_of(path) != os::file_name(host) || !unpacked.insert(name).second) continue;
    // An installer puts the content of all NAME-VERSION.data folders in the same places.
    const auto data_folder = [](const std::string& file_name) {
      const Strings fields = split(file_name, "-");
      return fields[0] + "-" + fields[1] + ".data";
    };
    const std::string own_data = os::join_path(folder, data_folder(name));
    if (os::is_folder(os::join_path(folder, data_folder(os::file_name(host))))) {
      os::make_link(data_folder(os::file_name(host)), own_data);
    }
    const std::vector<Problem> more = unpack_wheel(path, folder, interruption).problems;
    wheel.problems.insert(wheel.problems.end(), more.begin(), more.end());
    if (os::is_link(own_data)) os::remove_all(own_data);
  }
}

void check_packs(const Package& package, std::vector<Problem>& problems) {
  std::map<std::string, Strings> missing;  // by the distribution
  for (const Library& library : package.libraries) {
    if (!library.packs) continue;
    const SplitNote& note = library.packs->split.note;
    for (const int index : packs::members_of(library.packs->absent)) {
      append_unique(missing[note.distribution],
                    fmt::format("{}-{}", note.distribution, note.packs[index]));
    }
    for (const auto& [index, problem] : library.packs->refused) {
      problems.push_back({"bad-pack", Severity::kError,
                          fmt::format("{}/{}.", os::parent_path(library.shown), problem)});
    }
  }
  for (const auto& [distribution, names] : missing) {
    // An installation holds only the packs that its machine needs.
    problems.push_back(
        {"missing-pack", package.wheel ? Severity::kError : Severity::kWarning,
         fmt::format("{} is split, and was judged without {}.{}", distribution, join(names, ", "),
                     package.wheel ? " Name all its wheels." : "")});
  }
}

}  // namespace archload::host::audit
