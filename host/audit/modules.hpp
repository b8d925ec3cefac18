// A package's libraries grouped by name and root.
#pragma once

#include "audit/package.hpp"
#include "select/kind.hpp"

namespace archload::host::audit {

struct Module {
  std::string name;
  std::string root;  // on disk
  std::vector<const Library*> libraries{};
  std::shared_ptr<Kind> kind{};
  // What sets it apart from other files of its name: "cpython-312-x86_64-linux-gnu", or "2".
  std::string tag{};
  // It has device code or variants, and is not merely another library's dependency.
  bool serves_gpus = false;

  Format format() const;
  // With a manifest: an archload plugin, whose variants can share a process.
  bool is_plugin() const;
  bool has_variants() const;
};

std::vector<Module> find_modules(const Package& package);

}  // namespace archload::host::audit
