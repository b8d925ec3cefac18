// What audit says of a plugin whose variants complete each other.
#include "audit/audited.hpp"

namespace archload::test {
namespace {

TEST(AuditOfOps, SaysWhereEachComesFromAndJudgesEveryFileThatServes) {
  const TempDir dir;
  const std::string root = dir / "root";
  FakePlugin{.containers = {{"sass 90a"}}, .ops = {"f()", "hopper()"}, .declines = "1"}.build(
      root + "/sm90/demo.so");
  FakePlugin portable{.containers = {{"ptx 80"}}, .ops = {"f()", "g()"}};
  portable.build(root + "/generic/demo.so");

  const Audited whole(root, {"--require", "sm80,sm90a"});
  EXPECT_EQ(whole.status, 0) << whole.problems();
  const auto& on_hopper = whole.json["selection"][0]["gpus"]["sm90"];
  EXPECT_EQ(on_hopper["later"][0]["path"], "generic/demo.so");
  EXPECT_EQ(on_hopper["later"][0]["ops"].dump(), R"(["f","g"])");
  EXPECT_MENTIONS(run_archload({"audit", root}).out,
                  "sm90/demo.so; g, and declined calls of f from generic/demo.so (ptx",
                  "; without hopper");

  portable.containers.push_back({"sass 80"});
  portable.build(root + "/generic/demo.so");
  EXPECT_MENTIONS(Audited(root, {"--require", "sm90"}).problem("requirement-not-met"),
                  "does not serve sm90 with g", "(partial)");

  portable.containers = {{"sass 80"}};
  portable.build(root + "/generic/demo.so");
  const std::string baseline = write_file(dir / "baseline.json", whole.json.dump());
  EXPECT_MENTIONS(Audited(root, {"--baseline", baseline}).problem("lost-gpu"), "sm90 (had g)");
}

}  // namespace
}  // namespace archload::test
