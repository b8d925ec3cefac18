#include <map>

#include "cli/commands.hpp"
#include "cli/images.hpp"
#include "cli/output.hpp"
#include "cuda/coverage.hpp"
#include "select/to_json.hpp"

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

void print_images(const DeviceCode& code) {
  const std::vector<ImageGroup> groups = group_images(code);
  if (groups.empty()) {
    const bool plain = code.containers.empty() && code.other_platform == OtherPlatform::kNone;
    return print_field("Images:", plain ? "none" : "none: it holds " + describe_images(code));
  }
  print_line("Images:");
  print_image_groups(groups);
  std::map<Coverage, Strings> gpus;
  for (const Version gpu : kListedGpus) gpus[coverage_of(code, gpu)].push_back(Arch{gpu}.folder());
  print_line("GPUs served:");
  for (const auto& [coverage, names] : gpus) {
    print_line("  {:<8} {}", coverage_name(coverage), join(names, " "));
  }
}

}  // namespace

int inspect(const std::string& path, bool json) {
  const LibraryFacts facts = inspect_library(path);
  if (json) {
    print_json(to_json(path, facts));
    return kYes;
  }
  const Linkage& linkage = facts.linkage;
  print_field("File:", path);
  print_field("Machine:", facts.machine + (facts.format == Format::kPe ? ", for Windows" : ""));
  print_field("Soname:", linkage.soname);
  print_field("Needs:", join(linkage.needed, " "));
  print_field("RPATH:", join(linkage.rpath, ":"));
  print_field("RUNPATH:", join(linkage.runpath, ":"));
  print_field("glibc:", newest_needed(linkage, "GLIBC_"));
  print_field("GLIBCXX:", newest_needed(linkage, "GLIBCXX_"));
  print_manifest(facts);
  print_images(facts.code);
  return kYes;
}

}  // namespace archload::host::cli
