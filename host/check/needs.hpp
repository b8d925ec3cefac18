// Whether the libraries that a file needs are there. Packages load each other's libraries by their
// own means, so one counts wherever in the environment it lies.
#pragma once

#include <map>
#include <optional>

#include "audit/package.hpp"
#include "check/inventory.hpp"

namespace archload::host::checking {

class Needs {
 public:
  // `package` holds the inventory's files with code.
  Needs(const Environment& environment, const Inventory& inventory, const audit::Package& package);

  // What would stop the system loader, in the library or in those that it needs.
  std::optional<Judgement> find_fault(const audit::Library& library) const;

 private:
  const audit::Library* find(const std::string& soname, const audit::Library& needer) const;
  bool is_on_this_machine(const std::string& soname, const audit::Library& needer) const;

  const Environment& environment_;
  std::multimap<std::string, const audit::Library*> by_name_;  // in lower case
  mutable std::optional<Strings> machine_folders_;
};

}  // namespace archload::host::checking
