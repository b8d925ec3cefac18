#include <map>

#include "audit/conda.hpp"
#include "audit/minimums.hpp"
#include "audit/to_json.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/images.hpp"
#include "cli/output.hpp"
#include "cli/problems.hpp"
#include "cuda/coverage.hpp"
#include "cuda/names.hpp"

namespace archload::host::cli {
namespace {

void print_field(const char* label, const std::string& value) {
  if (!value.empty()) print_line("{:<11}{}", label, value);
}

void print_manifest(const LibraryFacts& facts) {
  if (!facts.manifest) {
    print_field("Manifest:", facts.manifest_problem.empty()
                                 ? "none, so it is not an archload plugin"
                                 : "unreadable: " + facts.manifest_problem);
    return;
  }
  const Manifest& manifest = *facts.manifest;
  print_field("Plugin:",
              fmt::format("{} {}, ABI {}", manifest.name, manifest.version, manifest.abi));
  if (!manifest.abi_is_served()) return;
  print_field("Built:",
              fmt::format("{} math, {}, {} CPU code", manifest.math(),
                          manifest.cuda ? "CUDA " + manifest.cuda->text() : "without CUDA",
                          manifest.has_cpu_code ? "with" : "no"));
  print_line("Ops:");
  for (const Schema& op : manifest.ops) print_line("  {}", op.text);
}

void print_images(const audit::Library& library) {
  const DeviceCode& code = library.code();
  if (library.packs && library.packs->absent != 0) {
    print_field("Split:", "some of its images are not here. For all: " +
                              library.packs->split.install_command(library.packs->absent));
  }
  const std::vector<ImageGroup> groups = group_images(library.facts.code);
  if (groups.empty() && !library.has_device_code()) {
    const bool plain = code.containers.empty() && code.other_platform == OtherPlatform::kNone;
    return print_field("Images:", plain ? "none" : "none: it holds " + describe_images(code));
  }
  if (!groups.empty()) print_line("Images:");
  if (groups.empty() && library.embedded.empty()) {
    print_field("Images:", "none: it holds " + describe_images(code));
  }
  print_image_groups(groups);
  if (!library.embedded.empty()) print_line("Images among its data:");
  print_image_groups(group_images({library.embedded}));
  std::map<Coverage, Strings> gpus;
  for (const Version gpu : kListedGpus) gpus[coverage_of(code, gpu)].push_back(Arch{gpu}.folder());
  print_line("GPUs served:");
  for (const auto& [coverage, names] : gpus) {
    print_line("  {:<8} {}", coverage_name(coverage), join(names, " "));
  }
  if (const std::optional<Version> driver = audit::least_driver_of(library)) {
    print_field("Driver:", driver_name(*driver) + " or later");
  }
}

void print_file(const audit::Library& library) {
  const LibraryFacts& facts = library.facts;
  const Linkage& linkage = facts.linkage;
  print_field("File:", library.shown);
  if (facts.defect) return print_field("Unread:", "it " + facts.defect->detail);
  if (library.kind != FileKind::kLibrary) print_field("Kind:", file_kind_name(library.kind));
  print_field("Machine:", facts.machine + (facts.format == Format::kPe ? ", for Windows" : ""));
  print_field("Soname:", linkage.soname);
  print_field("Needs:", join(linkage.needed, " "));
  print_field("RPATH:", join(linkage.rpath, ":"));
  print_field("RUNPATH:", join(linkage.runpath, ":"));
  print_field("glibc:", newest_needed(linkage, "GLIBC_"));
  print_field("GLIBCXX:", newest_needed(linkage, "GLIBCXX_"));
  if (const std::optional<Judgement> damage = facts.damage_from_editing()) {
    print_field("Damaged:", "it " + damage->detail);
  }
  if (library.kind == FileKind::kLibrary) print_manifest(facts);
  print_images(library);
}

int inspect_one(const audit::Library& library, bool json) {
  if (const std::optional<Judgement>& defect = library.facts.defect) {
    fail(ARCHLOAD_UNUSABLE, "{} {} ({}).", printable(library.shown), defect->detail,
         verdict_name(defect->verdict));
  }
  if (json) {
    print_json(audit::contents_json(library));
  } else {
    print_file(library);
  }
  return kYes;
}

// The files that hold device code, and those that cannot be read.
int inspect_all(const audit::Package& package, bool json) {
  Json files = Json::array();
  bool all_read = package.problems.empty();
  for (const audit::Library& library : package.libraries) {
    const std::optional<Judgement>& defect = library.facts.defect;
    if (!library.has_device_code() && !defect) continue;
    all_read = all_read && !defect;
    if (!json && !files.empty()) print_text("");
    if (!json) print_file(library);
    files.push_back(defect ? Json{{"path", library.shown}, {"error", defect->detail}}
                           : audit::contents_json(library));
  }
  if (json) print_json({{"files", files}, {"problems", problems_json(package.problems)}});
  if (!json && files.empty()) print_line("No file in it holds device code.");
  if (!json && !package.problems.empty()) print_problems(package.problems);
  return all_read ? kYes : kNo;
}

}  // namespace

int inspect(const std::string& path, bool json) {
  const std::vector<Version> gpus(std::begin(kListedGpus), std::end(kListedGpus));
  if (os::is_file(path) && !audit::is_wheel(path) && !audit::is_conda_package(path)) {
    return inspect_one(audit::Library::examine(path, path, gpus), json);
  }
  int status = kNo;
  audit::open_package(path, {.gpus = gpus}, [&](const audit::Package& package, const auto&) {
    status = inspect_all(package, json);
  });
  return status;
}

}  // namespace archload::host::cli
