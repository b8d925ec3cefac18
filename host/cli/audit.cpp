#include "audit/audit.hpp"

#include "audit/config.hpp"
#include "audit/device_wheels.hpp"
#include "audit/to_json.hpp"
#include "base/error.hpp"
#include "cli/audit_text.hpp"
#include "cli/commands.hpp"
#include "cli/problems.hpp"
#include "os/files.hpp"
#include "slim/savings.hpp"

namespace archload::host::cli {
namespace {

Json whole_json(const audit::Audit& audit) {
  Json json = audit_json(audit);
  Json& savings = json["size"]["slim_saves"] = Json::object();
  for (const Target& target : audit.targets) {
    if (target.gpu) savings[target.short_text()] = slim::savings_for(audit.package, *target.gpu);
  }
  json["problems"] = problems_json(audit.problems);
  json["ignored"] = problems_json(audit.ignored);
  return json;
}

// Prints it, or else adds to `json`. Returns whether it passes.
bool audit_one(const std::string& path, const AuditOptions& options, Json* json) {
  const audit::Audit audit = audit::run_audit(path, options);
  if (json != nullptr) {
    json->update(whole_json(audit));
  } else {
    print_audit(audit);
    if (!options.require.empty() && !has_error(audit.problems)) {
      print_line("Passes the gate for {}", join(options.require, " and "));
    }
  }
  return !has_error(audit.problems);
}

// One that cannot be audited fails, and the others are still audited.
int audit_several(const AuditOptions& options, bool json) {
  Json audits = Json::array();
  Strings failed;
  for (const std::string& path : options.paths) {
    Json& own = audits.emplace_back(Json{{"path", path}});
    if (!json) print_line("== {}", path);
    try {
      if (!audit_one(path, options, json ? &own : nullptr)) failed.push_back(path);
    } catch (const HostError& error) {
      if (error.status() == ARCHLOAD_INVALID_ARGUMENT) throw;
      own["error"] = error.what();
      if (!json) print_text(error.what());
      failed.push_back(path);
    }
    if (!json) print_text("");
  }
  if (json) {
    print_json({{"audits", audits}, {"failed", failed}});
  } else if (failed.empty()) {
    print_line("All {} pass.", options.paths.size());
  } else {
    print_line("Failed, {} of {}: {}", failed.size(), options.paths.size(), join(failed, " "));
  }
  return failed.empty() ? kYes : kNo;
}

// Windows' shells leave that to the program.
Strings with_wildcards_expanded(const Strings& typed) {
  Strings paths;
  for (const std::string& path : typed) {
    Strings matches;
    if (contains(path, '*') && !os::identify(path))
      matches = os::expand_glob(os::parent_path(path), os::file_name(path));
    if (matches.empty()) matches = {path};
    paths.insert(paths.end(), matches.begin(), matches.end());
  }
  return paths;
}

}  // namespace

int audit(const AuditOptions& typed, bool json) {
  AuditOptions options = typed;
  const std::string config = audit::apply_config(options);
  if (!config.empty() && !json) print_line("Options from {}", config);
  options.paths = with_wildcards_expanded(typed.paths);
  options.device_wheels = audit::take_device_wheels(options.paths);
  if (options.paths.size() > 1) return audit_several(options, json);
  Json whole = Json::object();
  const bool passes = audit_one(options.paths[0], options, json ? &whole : nullptr);
  if (json) print_json(whole);
  return passes ? kYes : kNo;
}

}  // namespace archload::host::cli
