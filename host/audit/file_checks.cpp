#include "audit/file_checks.hpp"

#include "audit/choice.hpp"
#include "audit/dependencies.hpp"
#include "audit/device_wheels.hpp"
#include "audit/wording.hpp"
#include "binary/object_file.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

using Problems = std::vector<Problem>;

// What the host would refuse on every machine. The code is its verdict.
void check_soundness(const Module& module, const Library& library, Problems& problems) {
  if (library.kind == FileKind::kLibrary && !library.facts.defect &&
      open_object_file(FileBytes(library.path)) == nullptr) {
    problems.push_back({"wrong-cpu", Severity::kError,
                        fmt::format("{} is built for {}, where CUDA does not run.", library.shown,
                                    library.facts.machine)});
    return;
  }
  if (!library.facts.defect && library.code().has_section && !library.code().complete) {
    problems.push_back(
        {"unread-images", Severity::kWarning,
         fmt::format("{} keeps device code in a form that archload cannot read.", library.shown)});
  }
  const Judgement judgement = judge_alone(module, library);
  if (judgement.ok() || judgement.verdict == Verdict::kNoImage) return;
  problems.push_back({verdict_name(judgement.verdict), Severity::kError,
                      fmt::format("{} {}.", library.shown, judgement.detail)});
}

void check_variant_folder(const Library& library, Problems& problems) {
  const std::string folder = os::file_name(os::parent_path(library.path));
  const std::optional<Arch> arch = Arch::parse(folder);
  if (!arch || library.kind != FileKind::kLibrary || library.facts.defect ||
      !lowercase(folder).starts_with("sm"))
    return;
  if (library.variant.empty()) {
    problems.push_back({"unsearched-folder", Severity::kWarning,
                        fmt::format("{} is in a folder that the search passes by. Name it {}.",
                                    library.shown, arch->folder())});
    return;
  }
  const DeviceCode code = code_behind(library);
  const Coverage coverage = coverage_of(code, arch->capability);
  if (coverage == Coverage::kSass || coverage == Coverage::kPtx ||
      (coverage == Coverage::kUnknown && !code.containers.empty())) {
    return;
  }
  // sm100/ is also the folder for all other GPUs, and a toolkit before 12.8 cannot build for 10.0.
  const bool certain =
      coverage == Coverage::kNone || (library.facts.manifest && code.containers.empty());
  problems.push_back(
      {"folder-mismatch", certain && folder != "sm100" ? Severity::kError : Severity::kWarning,
       fmt::format("{} is in {}/ and has {} for {}: it holds {}.", library.shown, folder,
                   coverage == Coverage::kPartial ? "only part of its code" : "no code",
                   arch->capability.text(), describe_images(code))});
}

void check_search_paths(const Package& package, Problems& problems) {
  for (const bool absolute : {true, false}) {
    Strings entries;
    Strings users;
    for (const Library& library : package.libraries) {
      const Linkage& linkage = library.facts.linkage;
      for (const std::string& entry : linkage.runpath.empty() ? linkage.rpath : linkage.runpath) {
        if (follows_origin(entry) || entry.starts_with('/') != absolute) continue;
        append_unique(entries, entry.empty() ? "an empty entry" : entry);
        if (users.empty() || users.back() != library.shown) users.push_back(library.shown);
      }
    }
    if (users.empty()) continue;
    problems.push_back(
        {absolute ? "build-rpath" : "relative-rpath", Severity::kWarning,
         fmt::format(
             "The RPATH of {} holds {}, {}. Remove such entries, or start them from $ORIGIN.",
             some_of(users), some_of(entries),
             absolute ? "from the build machine" : "relative to the working directory")});
  }
}

void check_stacks(const Package& package, Problems& problems) {
  Strings asking;
  for (const Library& library : package.libraries) {
    const Linkage& linkage = library.facts.linkage;
    if (linkage.is_shared_library && linkage.executable_stack) asking.push_back(library.shown);
  }
  if (asking.empty()) return;
  problems.push_back({"executable-stack", Severity::kWarning,
                      fmt::format("glibc 2.41 and later refuse to load a library that asks for an "
                                  "executable stack: {}. Link with -Wl,-z,noexecstack.",
                                  some_of(asking))});
}

// Grace systems and RHEL 8 on Arm have 64 KiB pages.
void check_pages(const Package& package, Problems& problems) {
  constexpr uint64_t kSmallestPage = 4096;
  Strings unfit;
  for (const Library& library : package.libraries) {
    const uint64_t page = library.facts.linkage.largest_page;
    if (library.facts.machine == "aarch64" && page >= kSmallestPage &&
        page < Linkage().largest_page) {
      unfit.push_back(library.shown);
    }
  }
  if (unfit.empty()) return;
  problems.push_back({"small-pages-only", Severity::kError,
                      fmt::format("A system with 64 KiB pages, such as Grace, cannot map {}. Link "
                                  "with -Wl,-z,max-page-size=65536, and give patchelf --page-size "
                                  "65536.",
                                  some_of(unfit))});
}

}  // namespace

std::vector<Problem> check_files(const Package& package, const std::vector<Module>& modules) {
  Problems problems;
  std::set<const Library*> checked;  // one without a tag can be in several modules
  for (const Module& module : modules) {
    for (const Library* library : module.libraries) {
      if (!checked.insert(library).second) continue;
      check_soundness(module, *library, problems);
      if (module.serves_gpus || library->has_device_code()) {
        check_variant_folder(*library, problems);
      }
    }
  }
  check_packs(package, problems);
  check_search_paths(package, problems);
  check_stacks(package, problems);
  check_pages(package, problems);
  return problems;
}

}  // namespace archload::host::audit
