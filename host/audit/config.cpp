#include "audit/config.hpp"

#include <sstream>
#include <toml.hpp>

#include "audit/limits.hpp"
#include "base/error.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

class Config {
 public:
  explicit Config(std::string file) : file_(std::move(file)) {}

  // False if the file has no such table.
  bool apply(AuditOptions& options) const {
    const toml::value whole = parse();
    const toml::value* table = &whole;
    for (const char* key : {"tool", "archload", "audit"}) {
      if (!table->is_table()) return false;
      if (key == std::string_view("archload")) refuse_misspelt_tool(*table);
      if (key == std::string_view("audit")) require_known_keys(*table, "tool.archload", {key});
      if (!table->contains(key)) return false;
      table = &table->at(key);
    }
    require_known_keys(*table, "tool.archload.audit",
                       {"require", "gpu", "driver", "provided", "exclude", "ignore", "baseline",
                        "allow-partial", "kernels", "modules"});
    for (const auto& [key, list] : {std::pair{"require", &options.require},
                                    {"gpu", &options.gpus},
                                    {"provided", &options.provided},
                                    {"exclude", &options.excluded},
                                    {"ignore", &options.ignored}}) {
      const Strings own = texts(*table, key).value_or(Strings{});
      if (list->empty()) *list = own;
    }
    if (!options.driver) options.driver = text(*table, "driver");
    if (const std::optional<std::string> baseline = text(*table, "baseline");
        baseline && !options.baseline) {
      options.baseline =
          os::is_absolute(*baseline) ? *baseline : os::join_path(os::parent_path(file_), *baseline);
    }
    options.allow_partial |= flag(*table, "allow-partial").value_or(false);
    options.kernels |= flag(*table, "kernels").value_or(false);
    if (table->contains("modules")) options.exceptions = exceptions(table->at("modules"));
    return true;
  }

  [[noreturn]] void refuse(const std::string& why) const {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} {}", printable(file_), printable_lines(why));
  }

 private:
  toml::value parse() const {
    try {
      const std::string content = os::read_file(file_, limits::kConfigBytes);
      if (contains(content, '\0')) refuse("is not UTF-8. Save it as that.");
      // Most projects have no such table, and no slip in theirs should stop an audit.
      if (content.find("archload") == std::string::npos) return toml::table{};
      // The parser calls itself for each open bracket and each part of a dotted key.
      int depth = 0;
      int dots = 0;
      for (const char next : content) {
        if (next == '[' || next == '{') ++depth;
        if ((next == ']' || next == '}') && depth > 0) --depth;
        dots = next == '\n' ? 0 : dots + (next == '.' ? 1 : 0);
        if (depth > limits::kConfigDepth || dots > limits::kConfigDots)
          refuse("is nested too deeply.");
      }
      std::istringstream stream(content);
      return toml::parse(stream, file_);
    } catch (const os::UnreadableFile& error) {
      refuse(std::string(error.what()) + ".");
    } catch (const toml::exception& error) {
      refuse(std::string("is not valid TOML. Mend it, or pass --no-config.\n") + error.what());
    }
  }

  void require_known_keys(const toml::value& table, const std::string& name,
                          const Strings& known) const {
    if (!table.is_table()) refuse(fmt::format("must have a table as {}.", name));
    for (const auto& [key, value] : table.as_table()) {
      if (contains(known, key)) continue;
      const std::string meant = closest_spelling(key, known);
      const std::string listed = known.size() == 1
                                     ? fmt::format("Options go in [{}.{}].", name, known[0])
                                     : "There are " + join(known, ", ") + ".";
      refuse(fmt::format("has {} in [{}], which is no option. {}", in_quotes(key), name,
                         meant.empty() ? listed : "Did you mean " + meant + "?"));
    }
  }

  // The gate would otherwise demand nothing, and pass.
  void refuse_misspelt_tool(const toml::value& tools) const {
    for (const auto& [name, table] : tools.as_table()) {
      if (name != "archload" && !closest_spelling(name, {"archload"}).empty() && table.is_table() &&
          table.contains("audit")) {
        refuse(fmt::format("has [tool.{}.audit]. Did you mean archload?", printable(name)));
      }
    }
  }

  // A number would lose its last zero, as 12.10 does.
  std::string as_text(const toml::value& value, const char* key) const {
    if (!value.is_string()) refuse(fmt::format("must give {} as text in quotes.", key));
    return value.as_string();
  }

  std::optional<std::string> text(const toml::value& table, const char* key) const {
    return table.contains(key) ? std::optional(as_text(table.at(key), key)) : std::nullopt;
  }

  // One, or a list.
  std::optional<Strings> texts(const toml::value& table, const char* key) const {
    if (!table.contains(key)) return std::nullopt;
    if (!table.at(key).is_array()) return Strings{as_text(table.at(key), key)};
    Strings all;
    for (const toml::value& value : table.at(key).as_array()) all.push_back(as_text(value, key));
    return all;
  }

  std::optional<bool> flag(const toml::value& table, const char* key) const {
    if (!table.contains(key)) return std::nullopt;
    if (!table.at(key).is_boolean()) refuse(fmt::format("must give {} as true or false.", key));
    return table.at(key).as_boolean();
  }

  std::vector<ModuleException> exceptions(const toml::value& modules) const {
    if (!modules.is_table()) refuse("must have a table as tool.archload.audit.modules.");
    std::vector<ModuleException> all;
    for (const auto& [glob, table] : modules.as_table()) {
      require_known_keys(table, "tool.archload.audit.modules." + glob,
                         {"require", "allow-partial"});
      all.push_back({glob, texts(table, "require"), flag(table, "allow-partial")});
    }
    std::ranges::sort(all, {}, &ModuleException::glob);
    return all;
  }

  std::string file_;
};

}  // namespace

std::string apply_config(AuditOptions& options) {
  std::string file = options.config.value_or("pyproject.toml");
  if (options.no_config || (!options.config && !os::is_file(file))) return "";
  const Config config(file);
  if (config.apply(options)) return file;
  if (options.config) config.refuse("has no [tool.archload.audit].");
  return "";
}

}  // namespace archload::host::audit
