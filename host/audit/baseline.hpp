// --baseline: what was lost since an earlier audit. Both audits are compared as their JSON.
#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/problem.hpp"
#include "base/text.hpp"

namespace archload::host::audit {

class Baseline {
 public:
  // Of the audits in the file, the one of this package. Throws HostError.
  Baseline(const std::string& file, const std::string& package_path);

  Strings gpus() const;
  bool has_kernels() const;

  // Files that are `excluded` now are not missed.
  std::vector<Problem> losses(const Json& now, const Strings& excluded) const;

 private:
  [[noreturn]] void refuse(const std::string& why) const;

  std::string file_;
  Json audit_;
};

}  // namespace archload::host::audit
