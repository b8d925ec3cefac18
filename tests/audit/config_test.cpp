// [tool.archload.audit] in pyproject.toml.
#include "gate.hpp"

namespace archload::test {
namespace {

class Config : public Gate {
 protected:
  Result with(const std::string& table, Arguments arguments = {}) const {
    write_file(elsewhere / "pyproject.toml",
               "[project]\r\nname = 'k'\r\n[tool.archload.audit]\r\n" + table);
    arguments.insert(arguments.begin(), {"audit", root.path()});
    return run_archload(arguments, {.directory = elsewhere.path()});
  }
};

TEST_F(Config, HoldsAGateWithExceptionsForSingleModules) {
  build_library(root / "ops.so", device_code_source({{"sass 80", "sass 90"}, {"sass 90"}}));
  foreign(root / "flash_mla.so", {"sass 90a"}, needing(elsewhere, {"libnuma.so.1"}));
  const std::string general = "require = ['A100', '9.0']\nprovided = 'libnuma*'\n";
  const std::string partial = "[tool.archload.audit.modules.ops]\nallow-partial = true\n";
  const std::string hopper = "[tool.archload.audit.modules.'flash*']\nrequire = '9.0a'\n";
  EXPECT_EQ(with(general + partial + hopper).status, 0);
  EXPECT_MENTIONS(with(general + partial).out, "Options from pyproject.toml",
                  "flash_mla does not serve sm80");
  EXPECT_MENTIONS(with(general + hopper).out, "ops does not serve sm80");
  EXPECT_EQ(with(general, {"--require", "sm90"}).status, 0);
  EXPECT_MENTIONS(with(general, {"--require", "sm90"}).out, "Passes the gate for sm90");
  EXPECT_MENTIONS(with(general, {"--no-config"}).out, "missing-library");
  EXPECT_MENTIONS(with("modules.flash_mla.require = 'B200'").out, "flash_mla does not serve sm100");
  EXPECT_MENTIONS(with("modules.gone.require = 'B200'").out, "no module has that name");
  with(general + partial + hopper);
  EXPECT_EQ(audit({"--config", elsewhere / "pyproject.toml"}).problems(), "[]");
}

TEST_F(Config, ASlipIsRefusedAndNeverPassedOver) {
  foreign(root / "ops.so", {"sass 90"});
  for (const auto& [table, why] :
       Environment{{"requires = '9.0'", "Did you mean require?"},
                   {"allow_partial = true", "allow-partial?"},
                   {"driver = 12.10", "in quotes"},
                   {"kernels = 'yes'", "true or false"},
                   {"modules.ops.exclude = 'x'", "no option"},
                   {"[tool.archload.audits]", "Did you mean audit?"},
                   {"[tool.archlaod.audit]", "Did you mean archload?"},
                   {"[tool.archload.driver]", "go in [tool.archload.audit]"},
                   {"require = ''", "incomplete"},
                   {"require = [", "not valid TOML"},
                   {"a = " + std::string(9999, '['), "too deeply"}}) {
    const Result result = with(table);
    EXPECT_EQ(result.status, 2) << table;
    EXPECT_MENTIONS(result.err, why);
  }
  EXPECT_MENTIONS(audit({"--config", write_file(elsewhere / "other.toml", "a = 1")}).error(),
                  "has no [tool");
}

}  // namespace
}  // namespace archload::test
