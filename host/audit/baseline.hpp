// --baseline: an earlier audit, and what was lost since.
#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/problem.hpp"
#include "base/text.hpp"

namespace archload::host::audit {

class Baseline {
 public:
  // Of the audits in the file, the one of this package, which is one of `all_paths`. Throws
  // HostError.
  Baseline(const std::string& file, const std::string& package_path, const Strings& all_paths);

  Strings gpus() const;
  bool has_kernels() const;

  // Files that are `excluded` now are not missed.
  std::vector<Problem> losses(const Json& now, const Strings& excluded) const;

 private:
  [[noreturn]] void refuse(const std::string& why) const;

  std::string file_;
  Json audit_;
  Strings gone_;  // packages that it has, and that are not audited now
};

}  // namespace archload::host::audit
