// What doctor's sections fill in.
#pragma once

#include <vector>

#include "base/json.hpp"
#include "base/problem.hpp"
#include "base/text.hpp"

namespace archload::host::cli {

// Each section is gathered once, in both forms.
struct Checkup {
  Json json = Json::object();
  Strings lines;
  std::vector<Problem> problems;
};

void check_compilers(Checkup& checkup, const Strings& site_packages);
void check_cache(Checkup& checkup);

}  // namespace archload::host::cli
