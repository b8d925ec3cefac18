// What the commands say of source builds, where there are none.
#include "base/error.hpp"
#include "cli/checkup.hpp"
#include "cli/commands.hpp"
#include "cli/python.hpp"

namespace archload::host::cli {

void check_compilers(Checkup& checkup, const Strings&) {
  checkup.json["compilers"] = Json::array();
  checkup.json["trial_builds"] = Json::array();
  checkup.lines.emplace_back("Compilers: not looked for, as source is not built on Windows");
}

void check_cache(Checkup& checkup) { checkup.json["cache"] = nullptr; }

void run_python(const std::string&, const Strings&) {
  fail(ARCHLOAD_UNUSABLE, "source is not built on Windows. Use CMake's archload_add_plugin.");
}

int build(const BuildArgs&, bool) { run_python("", {}); }

int list_cache(bool) {
  fail(ARCHLOAD_UNUSABLE, "there is no build cache, as source is not built on Windows.");
}

int clear_cache(bool json) { return list_cache(json); }

}  // namespace archload::host::cli
