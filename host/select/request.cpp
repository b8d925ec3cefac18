#include "select/request.hpp"

#include "base/error.hpp"
#include "base/target.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/log.hpp"
#include "os/process.hpp"
#include "os/system.hpp"

namespace archload::host {
namespace {

constexpr size_t kLongestName = 200;

std::string parse_variant(std::string_view typed, std::string_view source) {
  std::string_view folder = trim(typed);
  folder = folder.substr(0, folder.find_last_not_of(os::kSlashes) + 1);
  if (lowercase(folder) == "generic") return "generic";
  if (const std::optional<Arch> arch = Arch::parse(folder)) return arch->folder();
  fail(ARCHLOAD_INVALID_ARGUMENT,
       "{} is {}, which is not a variant folder. Write it like sm90, sm100 or generic.", source,
       in_quotes(typed));
}

void require_plugin_name_in(const char* variable, std::string_view name) {
  if (is_plugin_name(std::string(name))) return;
  fail(ARCHLOAD_INVALID_ARGUMENT,
       "{} holds {}, which is not a plugin's name. Separate entries with commas.", variable,
       in_quotes(name));
}

// Entries of a variable are `value` for every plugin, or `name=value` for one.
struct ScopedEntry {
  std::string plugin;
  std::string value;
};

std::vector<ScopedEntry> scoped_entries(const char* variable) {
  std::vector<ScopedEntry> entries;
  for (const std::string_view entry : split_list(os::environment(variable), ",")) {
    const size_t equals = entry.find('=');
    const bool scoped = equals != std::string_view::npos;
    const std::string plugin(scoped ? trim(entry.substr(0, equals)) : "");
    if (scoped) require_plugin_name_in(variable, plugin);
    entries.push_back({plugin, std::string(trim(entry.substr(equals + 1)))});
  }
  return entries;
}

std::string variant_from_environment(const std::string& name) {
  std::string for_all;
  std::string for_this;
  for (const ScopedEntry& entry : scoped_entries("ARCHLOAD_VARIANT")) {
    const std::string variant = parse_variant(entry.value, "ARCHLOAD_VARIANT");
    if (!entry.plugin.empty() && entry.plugin != name) continue;
    std::string& slot = entry.plugin.empty() ? for_all : for_this;
    if (!slot.empty() && slot != variant) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "ARCHLOAD_VARIANT forces both {} and {}. Keep one.", slot,
           variant);
    }
    slot = variant;
  }
  return for_this.empty() ? for_all : for_this;
}

std::string parse_op_name(std::string_view typed, std::string_view source) {
  if (is_identifier(trim(typed))) return std::string(trim(typed));
  fail(ARCHLOAD_INVALID_ARGUMENT, "{} holds {}, which is not an op's name.", source,
       in_quotes(typed));
}

Strings required_ops(const std::string& name, const Strings& from_code) {
  Strings ops;
  for (const std::string& op : from_code) append_unique(ops, parse_op_name(op, "the required ops"));
  if (!ops.empty()) return ops;
  for (const ScopedEntry& entry : scoped_entries("ARCHLOAD_REQUIRE_OPS")) {
    const std::string op = parse_op_name(entry.value, "ARCHLOAD_REQUIRE_OPS");
    if (entry.plugin.empty() || entry.plugin == name) append_unique(ops, op);
  }
  return ops;
}

bool disabled_by_environment(const std::string& name) {
  const Strings names = split_list(os::environment("ARCHLOAD_DISABLE"), ",");
  for (const std::string& listed : names) require_plugin_name_in("ARCHLOAD_DISABLE", listed);
  return contains(names, name);
}

Strings notes_on_environment() {
  const std::string typed = os::environment("ARCHLOAD_DISABLE");
  if (!contains(Strings{"1", "true", "on", "yes", "y", "all"}, lowercase(trim(typed)))) return {};
  return {
      fmt::format("ARCHLOAD_DISABLE is {}, which switches nothing off. It takes the names of "
                  "plugins, such as common_ops.",
                  in_quotes(typed))};
}

// Made absolute now, so that changing directory later changes nothing.
Strings absolute_paths(const Strings& paths, const char* what) {
  Strings absolute;
  for (const std::string& path : paths) {
    if (path.empty()) fail(ARCHLOAD_INVALID_ARGUMENT, "one of the {} is an empty string.", what);
    append_unique(absolute, os::absolute_path(path));
  }
  return absolute;
}

std::string prefix_above(const std::string& root) { return os::parent_path(os::parent_path(root)); }

// The host can be installed as links. Its tree is by the first of its names where `wanted` exists.
std::string own_root_with(std::string (*wanted)(const std::string& root)) {
  std::string root;
  for (const std::string& name : os::own_module_names()) {
    for (const std::string& folder :
         {os::real_path(os::parent_path(name)), os::parent_path(name)}) {
      const bool is_library = !os::is_built_into_program();
      root = os::join_path(folder, "archload");
      if (is_library && os::is_folder(wanted(root))) return root;
      // Windows has its libraries beside the programs.
      if (os::by_system(is_library, false)) continue;
      root = os::join_path(os::parent_path(folder), "lib/archload");
      if (os::is_folder(wanted(root))) return root;
    }
  }
  return root;
}

}  // namespace

bool is_plugin_name(std::string name) {
  if (name.starts_with('-')) return false;
  std::replace(name.begin(), name.end(), '-', '_');
  return !name.empty() && name.size() <= kLongestName && is_identifier("_" + name);
}

void require_plugin_name(const std::string& name) {
  if (is_plugin_name(name)) return;
  const char* remedy = "A name is letters, digits, '_' and '-'.";
  if (name.find_first_of(os::kSlashes) != std::string::npos) {
    remedy = "It holds a slash: give the name alone, and its folder as a root.";
  } else if (name.find('.') != std::string::npos) {
    remedy = "Give the name without a suffix such as .so or .dll.";
  }
  fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not a plugin's name. {}", in_quotes(name), remedy);
}

Request make_request(const std::string& name, const CallerOptions& options) {
  require_plugin_name(name);
  log_debug("opening {}", name);
  const SourceList& sources = options.sources;
  return {.name = name,
          .override_roots = folders_from_environment("ARCHLOAD_PATH"),
          .roots = absolute_paths(options.roots, "roots"),
          .precise = switch_from_environment("ARCHLOAD_PRECISE", false) || options.precise,
          .strict =
              options.strict ? *options.strict : switch_from_environment("ARCHLOAD_STRICT", false),
          .jit = options.jit ? *options.jit : switch_from_environment("ARCHLOAD_JIT", true),
          .disabled = disabled_by_environment(name),
          .variant = options.variant.empty() ? variant_from_environment(name)
                                             : parse_variant(options.variant, "the forced variant"),
          .required_ops = required_ops(name, options.required_ops),
          .site_packages = absolute_paths(options.site_packages, "site-packages folders"),
          .sources = {absolute_paths(sources.files, "source files"),
                      absolute_paths(sources.include_dirs, "include folders"), sources.flags,
                      sources.libraries},
          .notes = notes_on_environment()};
}

std::string default_root() {
  return own_root_with([](const std::string& root) { return root; });
}

std::string install_prefix() {
  return prefix_above(own_root_with([](const std::string& root) {
    return os::join_path(prefix_above(root), "include/archload");
  }));
}

}  // namespace archload::host
