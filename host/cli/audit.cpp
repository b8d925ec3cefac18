#include "audit/audit.hpp"

#include "audit/minimums.hpp"
#include "audit/to_json.hpp"
#include "cli/commands.hpp"
#include "cli/images.hpp"
#include "cli/problems.hpp"

namespace archload::host::cli {
namespace {

using namespace archload::host::audit;

// The last column is a path, so it is not padded.
void print_table(const std::vector<Strings>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Strings& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size() + 1);
    }
  }
  for (const Strings& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format(" {:<{}}", row[column], std::max<size_t>(widths[column], 2) - 1);
    }
    print_line(" {}", line);
  }
}

std::string text_or(const std::optional<Version>& version, const char* otherwise) {
  return version ? version->text() : otherwise;
}

void print_files(const Audit& audit) {
  constexpr const char* kCells[] = {"sass", "ptx", "part", "-", "?"};
  std::vector<Strings> rows(1);
  for (const Target& target : audit.targets) {
    if (target.gpu) rows[0].push_back(target.short_text());
  }
  rows[0].insert(rows[0].end(), {"driver", "glibc", "file"});
  size_t without_code = 0;
  for (const Library& library : audit.package.libraries) {
    if (!library.has_device_code() && !library.facts.manifest && library.variant.empty()) {
      ++without_code;
      continue;
    }
    Strings& row = rows.emplace_back();
    for (const Target& target : audit.targets) {
      if (target.gpu) row.emplace_back(kCells[static_cast<int>(own_coverage(library, target))]);
    }
    row.insert(row.end(), {text_or(least_driver_of(library), "?"),
                           text_or(least_glibc(library), "-"), library.shown});
  }
  if (rows.size() > 1) {
    print_line("GPUs by file (part: only some kernels, ?: unknown, -: none):");
    print_table(rows);
  }
  if (without_code != 0) print_line("Libraries with no device code: {}", without_code);
}

std::string describe_choice(const Choice& choice, const Target& target) {
  if (choice.library == nullptr) return "nothing";
  if (!target.gpu || choice.coverage == Coverage::kSass) return choice.library->shown;
  const std::optional<Version> driver = least_driver_for(*choice.library, *target.gpu);
  const bool by_driver = choice.coverage == Coverage::kPtx && driver;
  return fmt::format("{} ({}{})", choice.library->shown, coverage_name(choice.coverage),
                     by_driver ? ", driver " + driver->text() : "");
}

// Not when one file with kernels of its own serves every GPU, as the table has said it all.
bool is_worth_showing(const Selection& selection) {
  std::vector<const Library*> chosen;
  for (const Choice& choice : selection.choices) {
    if (choice.library != nullptr) append_unique(chosen, choice.library);
  }
  return selection.module.has_variants() || chosen.size() != 1 || !chosen[0]->has_device_code();
}

void print_selection(const Audit& audit, const Selection& selection) {
  std::vector<Strings> rows;
  for (size_t index = 0; index < audit.targets.size(); ++index) {
    const Target& target = audit.targets[index];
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
  print_line("What each GPU gets of {}:", selection.module.name);
  print_table(rows);
}

void print_totals(const Audit& audit) {
  if (!audit.images.empty()) {
    print_text("\nBytes per architecture:");
    print_image_groups(audit.images);
  }
  print_text("");
  if (audit.least_driver) {
    print_line("Least driver: CUDA {}, for all modules to work", audit.least_driver->text());
  } else if (!audit.images.empty()) {
    print_line("Least driver: unknown");
  }
  print_line("Least glibc:  {}", text_or(audit.least_glibc, "any"));
}

}  // namespace

int audit(const AuditOptions& options, bool json) {
  const Audit audit = run_audit(options);
  if (json) {
    Json whole = audit_json(audit);
    whole["problems"] = problems_json(audit.problems);
    print_json(whole);
  } else {
    print_files(audit);
    for (const Selection& selection : audit.selections) {
      if (is_worth_showing(selection)) print_selection(audit, selection);
    }
    print_totals(audit);
    print_problems(audit.problems);
  }
  return has_error(audit.problems) ? kNo : kYes;
}

}  // namespace archload::host::cli
