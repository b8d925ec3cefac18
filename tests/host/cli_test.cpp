// The command's output, JSON keys and exit statuses.
#include <nlohmann/json.hpp>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

using nlohmann::json;

json json_of(Arguments arguments, int status, const RunOptions& options = {}) {
  arguments.emplace_back("--json");
  const Result result = run_archload(arguments, options);
  EXPECT_EQ(result.status, status) << result.all();
  return json::parse(result.out);
}

TEST(Command, ExplainRunsNothingAndLoadListsTheOps) {
  const TempDir dir;
  const std::string path =
      FakePlugin{.extra_source = mark_on_load(dir / "ran")}.build(dir / "sm90/demo.so");
  const RunOptions machine{with_gpus("8.0,9.0")};

  const json explained =
      json_of({"explain", "demo", "--root", dir.path(), "--device", "1"}, 0, machine);
  EXPECT_EQ(explained["chosen"], path);
  const json& candidate = explained["candidates"][0];
  EXPECT_EQ(candidate["path"], path);
  EXPECT_EQ(candidate["tier"], "arch");
  EXPECT_EQ(candidate["verdict"], "ok");
  EXPECT_MENTIONS(candidate["detail"], "PTX");
  EXPECT_EQ(json_of({"inspect", path}, 0)["manifest"]["name"], "demo");
  EXPECT_FALSE(exists(dir / "ran"));

  const json loaded =
      json_of({"load", "demo", "--root", dir.path(), "--device", "cuda:1"}, 0, machine);
  EXPECT_EQ(loaded["chosen"], path);
  EXPECT_EQ(loaded["ops"],
            json::parse(R"json([{"name": "identify", "schema": "identify(Tensor! out)"}])json"));
  EXPECT_TRUE(exists(dir / "ran"));
}

TEST(Command, NoIsStatusOneAndStillJson) {
  const json absent = json_of({"load", "absent", "--gpu", "sm90"}, 1);
  EXPECT_TRUE(absent["chosen"].is_null());
  EXPECT_EQ(absent["candidates"], json::array());
  EXPECT_EQ(absent["ops"], json::array());
  EXPECT_MENTIONS(json_of({"explain", "demo", "--device", "3"}, 1, {with_gpus("9.0")})["error"],
                  "cuda:3");
  EXPECT_MENTIONS(json_of({"inspect", "/absent.so"}, 1)["error"], "does not exist");
  EXPECT_TRUE(json_of({"find", "cudart", "--cuda", "88"}, 1)["path"].is_null());
}

TEST(Command, BadUsageIsStatusTwo) {
  const std::pair<Arguments, const char*> cases[] = {
      {{"explain"}, "NAME"},
      {{"explain", "a/b"}, "slash"},
      {{"explain", "demo", "--gpu", "radeon"}, "'radeon'"},
      {{"explain", "demo", "--gpu", "sm90", "--driver", "new"}, "'new'"},
      {{"explain", "demo", "--gpu", "sm90", "--device", "0"}, "excludes"},
      {{"explain", "demo", "--gpu", "sm90", "--processor", "grace"}, "aarch64 or x86-64"},
      {{"explain", "demo", "--processor", "aarch64"}, "--gpu"},
      {{"explain", "demo", "--variant", "fast"}, "'fast'"},
      {{"load", "demo", "--foreign"}, "explain --foreign"},
      {{"find", "a/b"}, "'a/b'"},
      {{"explain", "demo", "--device", "cpu"}, "use --gpu"},
      {{"explian", "demo"}, "Did you mean explain?"},
      {{"new", "class"}, "something else in Python"},
      {{"new", "torch"}, "something else in Python"},
      {{"frobnicate"}, "'frobnicate' is not a command"}};
  for (const auto& [arguments, words] : cases)
    EXPECT_MENTIONS(json_of(arguments, 2)["error"], words);
  EXPECT_EQ(run_archload({}).status, 2);
  EXPECT_EQ(run_archload({"--help"}).status, 0);
}

TEST(Command, InspectShowsAnyLibrary) {
  const TempDir dir;
  const std::string path = build_library(
      dir / "libany.so", device_code_source({{"sass 90a", "ptx 80"}, {"sass 90a", "sass 100f"}}),
      {"-lm"});
  const json facts = json_of({"inspect", path}, 0);
  EXPECT_TRUE(facts["manifest"].is_null());
  EXPECT_TRUE(facts["machine"] == "x86-64" || facts["machine"] == "aarch64");
  EXPECT_EQ(facts["needed"][0], kOnWindows ? "KERNEL32.dll" : "libm.so.6");
  EXPECT_EQ(facts["images"],
            json::parse(R"([{"kind": "sass", "arch": "90a", "count": 2, "bytes": 64},
                                             {"kind": "sass", "arch": "100f", "count": 1, "bytes": 32},
                                             {"kind": "ptx", "arch": "80", "count": 1, "bytes": 32}])"));
  EXPECT_MENTIONS(run_archload({"inspect", path}).out, "sass     sm90\n",
                  "ptx      sm100 sm103 sm107\n");
}

TEST(Command, TextFromFilesCannotReachTheTerminalOrBreakTheJson) {
  if (kOnWindows) GTEST_SKIP() << "needs a file system that takes any bytes as a name";
  const TempDir dir;
  const std::string nasty = "\033[2J\"\\\n\xff\xc2\x9b\xe2\x80\xae";
  const std::string root = dir / ("caf\xc3\xa9" + nasty);
  const std::string needed =
      build_library(dir / "libx.so", "", {"-Xlinker", "-soname=lib" + nasty});
  FakePlugin{.name = nasty}.build(root + "/sm100/demo.so");
  const std::string path =
      FakePlugin{.ops = {"f(str s='" + nasty + "')"}, .flags = {needed}}.build(root + "/demo.so");

  for (const Arguments& command : {Arguments{"inspect", path},
                                   {"explain", "demo", "--root", root},
                                   {"load", "demo", "--root", root}}) {
    const Result result = run_archload(command, {without_gpus({{"ARCHLOAD_LOG", "debug"}})});
    EXPECT_MENTIONS(result.out, "caf\xc3\xa9\\x1b[2J",
                    "lib\\x1b[2J\"\\\\x0a\\xff\\xc2\\x9b\\xe2\\x80\\xae");
    EXPECT_EQ(result.all().find_first_of("\033\xff\x9b\xae"), std::string::npos) << result.all();
    EXPECT_MENTIONS(json_of(command, result.status, {without_gpus()}).dump(), "\\u001b[2J\\\"");
  }
}

TEST(Command, DoctorDescribesTheMachine) {
  const json healthy = json_of({"doctor"}, 0, {with_gpus("9.0,12.0")});
  EXPECT_EQ(healthy["devices"][1]["name"], "Stand-in 12.0");
  EXPECT_EQ(healthy["devices"][1]["capability"], "12.0");
  EXPECT_EQ(healthy["driver"]["cuda"], "13.0");
  EXPECT_OMITS(healthy["problems"].dump(), "driver");

  const json hidden = json_of({"doctor"}, 0, {with_gpus("9.0", {{"CUDA_VISIBLE_DEVICES", ""}})});
  EXPECT_EQ(hidden["devices"], json::array());
  EXPECT_MENTIONS(hidden["problems"].dump(), "CUDA_VISIBLE_DEVICES is empty");

  const json mistyped = json_of({"doctor"}, 1, {with_gpus("9.0", {{"ARCHLOAD_PRECISE", "ture"}})});
  EXPECT_MENTIONS(mistyped["problems"].dump(), "ARCHLOAD_PRECISE is 'ture'");
  const json misspelt = json_of({"doctor"}, 0, {with_gpus("9.0", {{"ARCHLOAD_PERCISE", "1"}})});
  EXPECT_MENTIONS(misspelt["problems"].dump(), "ARCHLOAD_PERCISE", "mean ARCHLOAD_PRECISE");
}

TEST(Command, LogLevels) {
  const TempDir dir;
  write_file(dir / "sm100/demo.so", "");
  FakePlugin{}.build(dir / "demo.so");
  const auto log_at = [&](const char* level) {
    return run_archload({"load", "demo", "--gpu", "cpu", "--root", dir.path()},
                        {{{"ARCHLOAD_LOG", level}}})
        .err;
  };
  EXPECT_EQ(log_at("OFF"), "");
  EXPECT_EQ(log_at(""), first_line(log_at("warn")) + "\n");
  EXPECT_MENTIONS(log_at("warn"), "falls back");
  EXPECT_MENTIONS(log_at("Debug"), "demo for cpu: not-a-library", "demo for cpu: ok", "falls back");
}

}  // namespace
}  // namespace archload::test
