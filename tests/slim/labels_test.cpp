// `slim --variants`. The Python tests have uv pick among the wheels.
#include "fixture.hpp"

namespace archload::test {
namespace {

TEST_F(Slim, ALabelHoldsTheCodeOfEveryGpuThatWillTakeIt) {
  const std::string library = read_file(library_of(
      in / "a.so", unit({"sass 80", "sass 90a", "sass 100a", "ptx 100", "sass 120", "sass 121a"})));
  const std::string path = wheel({{"demo/a.so", library}});
  const Arguments command{"slim", path, "--variants", "--best", "-o", out.path()};
  ASSERT_EQ(run_archload(command).status, 0);
  const std::string stem = out / kWheelName.substr(0, kWheelName.size() - 4);
  const auto index = nlohmann::json::parse(read_file(out / "demo-1.0-variants.json"));
  EXPECT_EQ(index["variants"].size(), 5U);
  for (const auto& [label, marks] : Environment{{"sm80", "sass 80,"},
                                                {"sm90", "sass 90a,"},
                                                {"sm100", "sass 100a,ptx 100,"},
                                                {"sm120", "sass 120,"},
                                                {"sm121", "sass 120,sass 121a,"}}) {
    ZipEntries entries = read_zip(stem + "-" + label + ".whl");
    EXPECT_EQ(marks_of(entries["demo/a.so"]), marks);
    const auto own = nlohmann::json::parse(entries["demo-1.0.dist-info/variant.json"])["variants"];
    EXPECT_EQ(own, nlohmann::json({{label, index["variants"][label]}}));
    EXPECT_EQ(own[label]["nvidia"]["sm_arch"][0], label.substr(2) + "_real");
  }
  EXPECT_EQ(read_file(stem + ".whl"), read_file(path));
  EXPECT_MENTIONS(run_archload(command).err, "exists already");
  EXPECT_MENTIONS(run_archload({"slim", stem + "-sm90.whl", "--variants", "-o", in.path()}).err,
                  "labelled variant");

  // Another platform's wheel of the release adds its labels.
  const std::string for_arm = write_zip(
      in / "demo-1.0-py3-none-linux_aarch64.whl",
      {{"demo/a.so", read_file(library_of(in / "b.so", unit({"sass 90", "sass 110", "ptx 110"})))},
       {"demo-1.0.dist-info/RECORD", ""}});
  ASSERT_EQ(run_archload({"slim", for_arm, "--variants", "-o", out.path()}).status, 0);
  EXPECT_EQ(nlohmann::json::parse(read_file(out / "demo-1.0-variants.json"))["variants"].size(),
            6U);
}

}  // namespace
}  // namespace archload::test
