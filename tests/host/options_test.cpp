// The options, and the variables behind them as people type them.
#include "host/helpers.hpp"

namespace archload::test {
namespace {

class OptionsTest : public testing::Test {
 protected:
  void SetUp() override { build_default_variants(dir.path()); }

  Report explain(const char* gpu, const Options& options = {}) const {
    return open("demo", rooted(dir.path(), options)).explain(gpu);
  }

  std::string folder_for(const char* gpu, const Options& options = {}) const {
    const std::optional<Candidate> chosen = explain(gpu, options).chosen();
    return chosen ? chosen->variant : "nothing";
  }

  TempDir dir;
};

TEST_F(OptionsTest, PreciseIsOnIfEitherSideAsks) {
  EXPECT_EQ(listing(dir, explain("sm90", {.precise = true})),
            (Names{"sm90/demo.so arch fast-math", "sm100/demo.so arch ok",
                   "generic/demo.so generic not-tried"}));
  for (const char* on : {"1", "true", "TRUE", "on", " On ", "yes"}) {
    const ScopedVariable precise("ARCHLOAD_PRECISE", on);
    EXPECT_EQ(folder_for("sm90", {.precise = false}), "sm100") << on;
  }
  for (const char* off : {"0", "false", "OFF", "no", ""}) {
    const ScopedVariable precise("ARCHLOAD_PRECISE", off);
    EXPECT_EQ(folder_for("sm90"), "sm90") << off;
    EXPECT_EQ(folder_for("sm90", {.precise = true}), "sm100") << off;
  }
}

TEST_F(OptionsTest, ForcedVariantBindsGpusOnlyAndNothingElseIsTried) {
  EXPECT_EQ(listing(dir, explain("sm90", {.variant = "generic"})),
            Names{"generic/demo.so generic ok"});
  EXPECT_EQ(listing(dir, explain("sm120", {.variant = "sm90"})),
            Names{"sm90/demo.so arch no-image"});
  EXPECT_MENTIONS(first_line(explain("sm120", {.variant = "sm90"}).text()), "Stop forcing sm90");
  EXPECT_EQ(folder_for("cpu", {.variant = "sm90"}), "sm100");
  EXPECT_EQ(folder_for("sm90", {.precise = true, .variant = "sm90"}), "nothing");
  EXPECT_MENTIONS(first_line(explain("sm90", {.variant = "sm80"}).text()), "sm80/", "forced");
}

TEST_F(OptionsTest, VariantVariableAsPeopleTypeIt) {
  for (const char* typed : {"sm100", "SM100", "sm_100", "sm100/", " 10.0 ", "demo=sm100",
                            "other = generic , demo = SM100,", "generic,demo=sm100"}) {
    const ScopedVariable variant("ARCHLOAD_VARIANT", typed);
    EXPECT_EQ(folder_for("sm90"), "sm100") << typed;
    EXPECT_EQ(folder_for("sm90", {.variant = "generic"}), "generic") << typed;
  }
  const ScopedVariable variant("ARCHLOAD_VARIANT", "other=generic");
  EXPECT_EQ(folder_for("sm90"), "sm90");
}

TEST_F(OptionsTest, StrictCountsOnlyTheArchTier) {
  remove_all(dir / "sm90");
  EXPECT_EQ(folder_for("sm90"), "generic");
  EXPECT_MENTIONS(first_line(explain("sm90", {.strict = true}).text()), "strict mode");
  const ScopedVariable strict("ARCHLOAD_STRICT", "on");
  EXPECT_EQ(folder_for("sm90"), "nothing");
  EXPECT_EQ(folder_for("sm120"), "sm100");
  EXPECT_EQ(folder_for("sm90", {.strict = false}), "generic");
}

TEST_F(OptionsTest, RequiredOpsPassOverAVariantWithoutThem) {
  FakePlugin{.ops = {"identify(Tensor! out)", "rare(Tensor! out)"}}.build(dir / "generic/demo.so");
  EXPECT_EQ(folder_for("sm90", {.required_ops = {"rare"}}), "generic");
  const ScopedVariable required("ARCHLOAD_REQUIRE_OPS", "identify , demo=rare, other=absent");
  EXPECT_EQ(listing(dir, explain("sm90"))[0], "sm90/demo.so arch missing-op");
  EXPECT_EQ(folder_for("sm90"), "generic");
  EXPECT_EQ(folder_for("sm90", {.required_ops = {"identify"}}), "sm90");
}

TEST_F(OptionsTest, DisabledPluginsAreUnavailable) {
  const ScopedVariable disable("ARCHLOAD_DISABLE", " other , demo,");
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_FALSE(plugin.available(cpu()));
  EXPECT_EQ(plugin.report(cpu()).candidates()[0].verdict, "disabled");
  EXPECT_MENTIONS(first_line(error_of([&] { plugin.load(cpu()); }).what()), "ARCHLOAD_DISABLE");
}

TEST_F(OptionsTest, SourceIsNotCompiledWhenJitIsOff) {
  write_file(dir / "source/demo.cpp", "");
  const ScopedVariable jit("ARCHLOAD_JIT", "off");
  const Error error = error_of([&] { open("demo", rooted(dir / "source")).load(cpu()); });
  EXPECT_EQ(listing(dir, *error.report()), Names{"source/demo.cpp source disabled"});
}

TEST_F(OptionsTest, PathVariableAsPeopleTypeIt) {
  const ScopedVariable home(kOnWindows ? "USERPROFILE" : "HOME", dir.path());
  const std::string next = kListSeparator;
  for (const std::string& typed : {dir / "", " " + dir.path() + " " + next + " ",
                                   "/absent" + next + next + dir / "/", std::string("~")}) {
    const ScopedVariable path("ARCHLOAD_PATH", typed);
    EXPECT_EQ(open("demo").explain("sm90").chosen()->path, dir / "sm90/demo.so") << typed;
  }
}

TEST(BadInput, ASenselessVariableIsNamedWithItsValue) {
  const std::pair<const char*, const char*> cases[] = {
      {"ARCHLOAD_PRECISE", "maybe"},  {"ARCHLOAD_STRICT", "2"},     {"ARCHLOAD_JIT", "never"},
      {"ARCHLOAD_VARIANT", "hopper"}, {"ARCHLOAD_VARIANT", "../x"}, {"ARCHLOAD_DISABLE", "a;b"},
      {"ARCHLOAD_REQUIRE_OPS", "a b"}};
  for (const auto& [name, value] : cases) {
    const ScopedVariable variable(name, value);
    const Error error = error_of([] { open("demo"); });
    EXPECT_EQ(error.code(), ARCHLOAD_INVALID_ARGUMENT) << name;
    EXPECT_MENTIONS(error.what(), name, value);
  }
  const Result result =
      run_archload({"explain", "demo", "--gpu", "cpu"}, {{{"ARCHLOAD_LOG", "loud"}}});
  EXPECT_EQ(result.err, "archload: ARCHLOAD_LOG is 'loud', not off, warn or debug. Using warn.\n");
}

TEST(BadInput, PluginNamesAndGpuSpellings) {
  EXPECT_MENTIONS(error_of([] { open("../demo"); }).what(), "'../demo'", "slash");
  EXPECT_MENTIONS(error_of([] { open("demo.so"); }).what(), "suffix");
  EXPECT_EQ(error_of([] { open(""); }).code(), ARCHLOAD_INVALID_ARGUMENT);
  EXPECT_MENTIONS(error_of([] { open(std::string("a\0b", 3)); }).what(), "NUL");
  for (const char* gpu :
       {"H1000", "RTX", "RTX 5000 Foo", "sm", "12", "9.10", "sm90x", "", "-90", "99999999999999"}) {
    EXPECT_MENTIONS(error_of([&] { open("demo").explain(gpu); }).what(),
                    "'" + std::string(gpu) + "'", "H100", "sm120 or 12.0");
  }
  EXPECT_MENTIONS(error_of([] { open("demo").explain("sm90", "58.0.6.5"); }).what(), "'58.0.6.5'",
                  "570.124", "12.8");
  EXPECT_MENTIONS(error_of([] { open("demo").explain("Blackwell"); }).what(), "several", "12.0");
  EXPECT_MENTIONS(error_of([] { open("demo").explain("RTX 6000"); }).what(), "several", "8.9");
  for (const char* gpu : {"sm120", "sm_120", "12.0", "SM120", " 120 ", "sm_120a"}) {
    EXPECT_MENTIONS(open("demo").explain(gpu).text(), "Target: sm120");
  }
}

TEST(Names, GpusAndDriversGoByPeoplesOwnWords) {
  const std::pair<const char*, const char*> gpus[] = {
      {"H100", "sm90"},
      {"NVIDIA H100 80GB HBM3", "sm90"},
      {"b200", "sm100"},
      {"GB300 NVL72", "sm103"},
      {"RTX 5090", "sm120"},
      {"rtx4070ti", "sm89"},
      {"NVIDIA GeForce RTX 3080 Laptop GPU", "sm86"},
      {"DGX Spark", "sm121"},
      {"NVIDIA A100-SXM4-80GB", "sm80"},
      {"Tesla T4", "sm75"},
      {"NVIDIA RTX A6000", "sm86"},
      {"NVIDIA RTX 6000 Ada Generation", "sm89"},
      {"Quadro RTX 6000", "sm75"},
      {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "sm120"},
      {"Jetson AGX Thor", "sm110"},
      {"hopper", "sm90"}};
  for (const auto& [name, arch] : gpus) {
    EXPECT_MENTIONS(open("demo").explain(name).text(), "Target: " + std::string(arch) + " ");
  }
  const std::pair<const char*, const char*> drivers[] = {
      {"570.124", "12.8"}, {"570.124.06", "12.8"}, {"R580", "13.0"},
      {"576.02", "12.9"},  {"535", "12.2"},        {" CUDA 12.4", "12.4"}};
  for (const auto& [name, cuda] : drivers) {
    EXPECT_MENTIONS(open("demo").explain("sm80", name).text(), "for CUDA " + std::string(cuda));
  }
}

}  // namespace
}  // namespace archload::test
