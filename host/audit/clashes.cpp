#include "audit/clashes.hpp"

#include <fmt/core.h>

#include "audit/wording.hpp"
#include "declarations/namesakes.hpp"
#include "os/files.hpp"
#include "select/foreign.hpp"

namespace archload::host::audit {
namespace {

using Problems = std::vector<Problem>;

// Entry points are looked up by handle, and the rest mark places in the file.
bool is_harmless(const std::string& symbol) {
  constexpr std::string_view kNames[] = {
      "archload_plugin_entry", "_init", "_fini", "_end", "_edata", "__bss_start"};
  return is_python_entry(symbol, "*") || contains(kNames, symbol);
}

// A plugin's variants share a process that has two kinds of GPU. Other loaders take just one.
Severity severity_of_clash(const Module& module) {
  return module.is_plugin() ? Severity::kError : Severity::kWarning;
}

void check_symbols(const Module& module, Problems& problems) {
  std::map<std::string, const Library*> definers;
  std::map<std::string, bool> shared;  // whether it is unique
  Strings files;
  for (const Library* library : module.libraries) {
    for (const DynamicSymbol& symbol : read_dynamic_symbols(library->path)) {
      if (!symbol.defined || is_harmless(symbol.name) ||
          contains(library->facts.linkage.versions_defined, symbol.name)) {
        continue;
      }
      const Library* first = definers.try_emplace(symbol.name, library).first->second;
      if (first->variant == library->variant) continue;
      shared[symbol.name] = symbol.unique;
      append_unique(files, first->shown);
      append_unique(files, library->shown);
    }
  }
  if (shared.empty()) return;
  Strings unique;
  for (const auto& [name, is_unique] : shared) {
    if (is_unique) unique.push_back(name);
  }
  const std::string harm = unique.empty()
                               ? "Loaded with RTLD_GLOBAL, one variant would run another's"
                               : fmt::format("In one process they would share {} inline static{}",
                                             unique.size(), unique.size() == 1 ? "" : "s");
  const std::string example = unique.empty() ? shared.begin()->first : unique[0];
  problems.push_back(
      {"symbol-clash", unique.empty() ? Severity::kWarning : severity_of_clash(module),
       fmt::format("{} export {} of the same symbols. {}, such as {}. Export only the entry "
                   "point, with a version script.",
                   some_of(files), shared.size(), harm, example.substr(0, 100))});
}

bool same_content(const Library& a, const Library& b) {
  return !a.facts.defect && !b.facts.defect && os::same_content(a.path, b.path);
}

void check_sonames(const Module& module, Problems& problems) {
  std::map<std::string, const Library*> first_by_soname;
  Strings reported;
  for (const Library* library : module.libraries) {
    for (const Library* dependency : library->bundled) {
      const std::string& declared = dependency->facts.linkage.soname;
      const std::string soname = declared.empty() ? os::file_name(dependency->path) : declared;
      const Library* first = first_by_soname.try_emplace(soname, dependency).first->second;
      if (first == dependency || contains(reported, soname) || same_content(*first, *dependency)) {
        continue;
      }
      reported.push_back(soname);
      problems.push_back({"soname-clash", severity_of_clash(module),
                          fmt::format("{} and {} differ and have one soname, {}. In one process, "
                                      "both variants of {} would get the first that loads. Give "
                                      "each its own soname.",
                                      first->shown, dependency->shown, soname, module.name)});
    }
  }
}

void check_machines(const Module& module, Problems& problems) {
  const Library* first = nullptr;
  for (const Library* library : module.libraries) {
    if (library->facts.defect) continue;
    if (first == nullptr) first = library;
    if (library->facts.machine == first->facts.machine) continue;
    problems.push_back({"wrong-cpu", Severity::kError,
                        fmt::format("{} is built for {}, and {} for {}.", first->shown,
                                    first->facts.machine, library->shown, library->facts.machine)});
    return;
  }
}

void check_schemas(const Module& module, Problems& problems) {
  std::map<std::string, std::pair<const Library*, const Schema*>> first_by_op;
  for (const Library* library : module.libraries) {
    if (!library->facts.manifest) continue;
    for (const Schema& op : library->facts.manifest->ops) {
      const auto [first, schema] = first_by_op.try_emplace(op.name, library, &op).first->second;
      if (go_together(*schema, op) && go_together(op, *schema)) continue;
      problems.push_back(
          {"schema-mismatch", Severity::kError,
           fmt::format("{} has {}, and {} has {}.", first->shown, text_with_outputs(*schema),
                       library->shown, text_with_outputs(op))});
    }
  }
}

}  // namespace

std::vector<Problem> check_clashes(const Module& module) {
  Problems problems;
  if (!module.serves_gpus || !module.has_variants() || module.libraries.size() < 2) return problems;
  check_machines(module, problems);
  check_symbols(module, problems);
  check_sonames(module, problems);
  check_schemas(module, problems);
  return problems;
}

}  // namespace archload::host::audit
