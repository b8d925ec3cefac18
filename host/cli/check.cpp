#include "check/check.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "select/to_json.hpp"

namespace archload::host::cli {
namespace {

using checking::Check;
using checking::CheckedPackage;
using checking::Fate;

Json check_json(const Check& check) {
  Json json{{"path", check.folder}};
  for (const char* key : {"targets", "packages", "unread"}) json[key] = Json::array();
  for (const Target& target : check.targets) {
    json["targets"].push_back({{"capability", version_or_null(target.gpu)},
                               {"driver", version_or_null(target.driver)},
                               {"name", string_or_null(target.name)}});
  }
  for (const CheckedPackage& package : check.packages) {
    json["packages"].push_back({{"name", package.owner.name},
                                {"version", string_or_null(package.owner.version)},
                                {"verdict", fate_name(package.fate)},
                                {"cause", string_or_null(package.cause)},
                                {"remedy", string_or_null(package.remedy)},
                                {"files", package.files}});
  }
  for (const auto& [path, cause] : check.unread) {
    json["unread"].push_back({{"path", path}, {"cause", cause}});
  }
  return json;
}

void print_check(const Check& check, const Strings& at_fault) {
  Strings targets;
  for (const Target& target : check.targets) targets.push_back(target.text());
  print_line("{} on {}:", check.folder, join(targets, " and "));
  std::vector<Strings> rows;
  for (const CheckedPackage& package : check.packages) {
    const std::string why =
        package.cause.empty() ? "" : ": " + package.cause + " " + package.remedy;
    rows.push_back({package.owner.name, package.owner.version, fate_name(package.fate) + why});
  }
  if (!rows.empty()) print_table(rows);
  for (const auto& [path, cause] : check.unread) print_line("Not read: {} {}.", path, cause);
  if (rows.empty()) {
    print_line("No package in it holds CUDA device code.");
  } else if (at_fault.empty()) {
    print_line("No fault in {} with device code.", count_text(rows.size(), "package"));
  } else {
    print_line("Cannot run, {} of {}: {}", at_fault.size(), rows.size(), join(at_fault, ", "));
  }
}

}  // namespace

int check(const CheckOptions& options, bool json) {
  const Check result = checking::run_check(options);
  Strings at_fault;
  for (const CheckedPackage& package : result.packages) {
    if (package.fate == Fate::kCannotRun) at_fault.push_back(package.owner.name);
  }
  if (json) {
    print_json(check_json(result));
  } else {
    print_check(result, at_fault);
  }
  return at_fault.empty() ? kYes : kNo;
}

}  // namespace archload::host::cli
