#include "cli/audit_text.hpp"

#include "audit/kernels.hpp"
#include "audit/minimums.hpp"
#include "audit/wording.hpp"
#include "cli/images.hpp"
#include "cli/problems.hpp"
#include "slim/savings.hpp"

namespace archload::host::cli {
namespace {

using namespace archload::host::audit;

std::string text_or(const std::optional<Version>& version, const char* otherwise) {
  return version ? version->text() : otherwise;
}

std::string cell_for(const Library& library, const Target& target) {
  constexpr const char* kCells[] = {"sass", "ptx", "", "-", "?"};
  const Coverage coverage = own_coverage(library, target);
  if (coverage != Coverage::kPartial) return kCells[static_cast<int>(coverage)];
  const Units units = count_units(library.code(), target);
  return fmt::format("{}/{}", units.served, units.total);
}

void print_files(const Audit& audit) {
  std::vector<const Target*> columns;
  std::vector<Strings> rows(1);
  for (size_t index = 0; index < audit.targets.size(); ++index) {
    if (!audit.is_shown(index)) continue;
    columns.push_back(&audit.targets[index]);
    rows[0].push_back(columns.back()->short_text());
  }
  rows[0].insert(rows[0].end(), {"driver", "glibc", "file"});
  std::map<OtherPlatform, Strings> without_cuda;
  for (const Library& library : audit.package.libraries) {
    if (!library.has_device_code() && !library.facts.manifest && library.variant.empty()) {
      if (!library.facts.defect)
        without_cuda[library.facts.code.other_platform].push_back(library.shown);
      continue;
    }
    Strings& row = rows.emplace_back();
    for (const Target* target : columns) row.push_back(cell_for(library, *target));
    row.insert(row.end(),
               {text_or(least_driver_of(library), "?"), text_or(least_glibc(library), "-"),
                library.loose_files.size() > 1
                    ? fmt::format("{} ({} files)", library.shown, library.loose_files.size())
                    : library.shown});
  }
  if (rows.size() > 1) {
    print_line("GPUs by file (3/5: only 3 of its 5 translation units, ?: unknown, -: none):");
    print_table(rows);
  }
  for (const auto& [platform, names] : without_cuda) {
    if (platform == OtherPlatform::kNone) {
      print_line("Libraries with no device code: {}", names.size());
    } else {
      print_line("Libraries for {}, not CUDA: {}", platform_name(platform), some_of(names));
    }
  }
}

std::string describe_file(const Choice& choice, const Target& target) {
  if (choice.library == nullptr) return "nothing";
  if (!target.gpu || choice.coverage == Coverage::kSass) return choice.library->shown;
  const std::optional<Version> driver = least_driver_for(*choice.library, *target.gpu);
  const bool by_driver = choice.coverage == Coverage::kPtx && driver;
  return fmt::format("{} ({}{})", choice.library->shown, coverage_name(choice.coverage),
                     by_driver ? ", driver " + driver->text() : "");
}

std::string describe_choice(const Choice& choice, const Target& target) {
  std::string text = describe_file(choice, target);
  for (const Choice& later : choice.later) {
    text += fmt::format("; {} from {}", later.ops_text, describe_file(later, target));
  }
  return choice.lacking_ops.empty() ? text : text + "; without " + some_of(choice.lacking_ops);
}

// Not when one file with kernels of its own serves every GPU, as the table has said it all.
bool is_worth_showing(const Selection& selection) {
  std::vector<const Library*> chosen;
  for (const Choice& choice : selection.choices) {
    if (choice.library != nullptr) append_unique(chosen, choice.library);
  }
  if (selection.module.libraries[0]->kind != FileKind::kLibrary) return false;
  return selection.module.has_variants() || chosen.size() != 1 || !chosen[0]->has_device_code();
}

void print_selection(const Audit& audit, const Selection& selection) {
  std::vector<Strings> rows;
  for (size_t index = 0; index < audit.targets.size(); ++index) {
    const Target& target = audit.targets[index];
    if (target.gpu && !audit.is_shown(index)) continue;
    const std::string outcome = describe_choice(selection.choices[index], target);
    const auto row = std::find_if(rows.begin(), rows.end(),
                                  [&](const Strings& known) { return known[1] == outcome; });
    if (row == rows.end()) {
      rows.push_back({target.short_text(), outcome});
    } else {
      (*row)[0] += " " + target.short_text();
    }
  }
  for (Strings& row : rows) row[1] = "-> " + row[1];
  print_text("");
  print_line("What each GPU gets of {}{}:", selection.module.name,
             selection.module.tag.empty() ? "" : " (" + selection.module.tag + ")");
  print_table(rows);
}

void print_families(const char* state, const Strings& names) {
  constexpr size_t kShown = 8;
  const auto families = count_by_family(names);
  for (size_t index = 0; index < std::min(families.size(), kShown); ++index) {
    print_line("    {:>6} {:<8} {}", families[index].second, state, families[index].first);
  }
  if (families.size() > kShown) {
    print_line("    {:>6} {:<8} and {}", "", "", count_text(families.size() - kShown, "more name"));
  }
}

// GPUs that lack the same kernels share their lines.
void print_kernels(const Audit& audit, const Library& library) {
  struct Gaps {
    Strings missing;
    Strings empty;
    size_t unknown;
    bool operator==(const Gaps&) const = default;
  };
  const KernelTable& table = *library.kernel_table;
  std::vector<std::pair<Gaps, Strings>> groups;
  for (size_t index = 0; index < audit.targets.size(); ++index) {
    if (!audit.is_shown(index)) continue;
    const Gaps gaps{kernels_in_state(table, index, KernelState::kMissing),
                    kernels_in_state(table, index, KernelState::kEmpty),
                    kernels_in_state(table, index, KernelState::kUnknown).size()};
    auto group = std::ranges::find(groups, gaps, &std::pair<Gaps, Strings>::first);
    if (group == groups.end()) group = groups.emplace(group, gaps, Strings{});
    group->second.push_back(audit.targets[index].short_text());
  }
  print_text("");
  print_line("{} in {}:", count_text(table.kernels.size(), "kernel"), library.shown);
  if (table.kernels.empty()) return;
  for (const auto& [gaps, gpus] : groups) {
    if (gaps.missing.size() == table.kernels.size()) {
      print_line("  {}: none", join(gpus, " "));
      continue;
    }
    Strings counts;
    if (!gaps.missing.empty()) counts.push_back(fmt::format("{} missing", gaps.missing.size()));
    if (!gaps.empty.empty()) counts.push_back(fmt::format("{} empty", gaps.empty.size()));
    if (gaps.unknown != 0) counts.push_back(fmt::format("{} unknown", gaps.unknown));
    print_line("  {}: {}", join(gpus, " "), counts.empty() ? "all" : join(counts, ", "));
    print_families("missing", gaps.missing);
    print_families("empty", gaps.empty);
  }
}

constexpr uint64_t kBytesWorthAdvice = 1'000'000;

void print_waste(const std::map<std::string, uint64_t>& by_file, const char* what,
                 const char* advice) {
  std::multimap<uint64_t, std::string, std::greater<>> largest_first;
  uint64_t total = 0;
  for (const auto& [file, bytes] : by_file) {
    largest_first.emplace(bytes, file);
    total += bytes;
  }
  if (total < kBytesWorthAdvice) return;
  Strings files;
  for (const auto& [bytes, file] : largest_first)
    files.push_back(file + " (" + human_bytes(bytes) + ")");
  print_line("  {} of images {}, in {}. {}", human_bytes(total), what, some_of(files), advice);
}

void print_size_advice(const Audit& audit) {
  uint64_t total = 0;
  for (const Library& library : audit.package.libraries) total += library.bytes;
  if (audit.images.empty() || total < kBytesWorthAdvice) return;
  print_text("");
  print_line("Size, of {} in unpacked binaries:", human_bytes(total));
  print_waste(audit.waste.never_used, "reach no GPU",
              "Build a variant only for the GPUs that get it, and not for 90 beside 90a.");
  print_waste(audit.waste.uncompressed, "are not compressed",
              "nvcc's -Xfatbin=-compress-all makes the installed files smaller.");
  Strings savings;
  for (size_t index = 0; index < audit.targets.size(); ++index) {
    const bool served = std::ranges::any_of(audit.selections, [&](const Selection& selection) {
      return selection.choices[index].library != nullptr;
    });
    if (!audit.is_shown(index) || !served) continue;
    const Target& target = audit.targets[index];
    const uint64_t saved = slim::savings_for(audit.package, *target.gpu);
    if (saved != 0) savings.push_back(target.short_text() + " " + human_bytes(saved));
  }
  if (!savings.empty())
    print_line("  `archload slim` would save, for one GPU: {}", join(savings, ", "));
}

void print_totals(const Audit& audit) {
  if (!audit.images.empty()) {
    print_text("\nBytes per architecture:");
    print_image_groups(audit.images);
  }
  print_size_advice(audit);
  print_text("");
  if (audit.least_driver) {
    print_line("Least driver: CUDA {}, for all modules to work", audit.least_driver->text());
  } else if (!audit.images.empty()) {
    print_line("Least driver: unknown");
  }
  const auto& libraries = audit.package.libraries;
  if (libraries.empty() || libraries[0].facts.format != Format::kPe) {
    print_line("Least glibc:  {}", text_or(audit.least_glibc, "any"));
  }
}

}  // namespace

void print_audit(const Audit& audit) {
  print_files(audit);
  for (const Selection& selection : audit.selections) {
    if (is_worth_showing(selection)) print_selection(audit, selection);
  }
  for (const Library& library : audit.package.libraries) {
    if (library.kernel_table) print_kernels(audit, library);
  }
  print_totals(audit);
  print_problems(audit.problems);
  if (!audit.ignored.empty())
    print_line("Ignored: {}", count_text(audit.ignored.size(), "problem"));
}

}  // namespace archload::host::cli
