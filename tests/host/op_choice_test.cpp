// Ops that the chosen variant lacks, and calls that it declines.
#include "host/helpers.hpp"

namespace archload::test {
namespace {

constexpr const char* kSized = "sized(Tensor! out, int n)";
constexpr const char* kRare = "rare(Tensor! out)";

std::string unless_multiple_of(int factor) {
  return "frame->arg_count > 1 && frame->args[1].as.integer % " + std::to_string(factor);
}

int32_t call_sized(const Plugin& plugin, Device device, int n) {
  int32_t result = -1;
  plugin.op("sized")(TensorView(&result, device, {1}), n);
  return result;
}

TEST(OpChoice, EachCallGoesToTheFirstVariantThatTakesItUnderTheOptions) {
  if (!in_own_process(with_gpus("9.0,8.0"))) return;
  const TempDir dir;
  FakePlugin{
      .id = "91", .containers = {{"sass 90a"}}, .ops = {kSized}, .declines = unless_multiple_of(4)}
      .build(dir / "sm90a/demo.so");
  FakePlugin{.id = "90",
             .math = "fast",
             .containers = {{"sass 90a"}},
             .ops = {kSized, "hopper(Tensor! out)"},
             .declines = unless_multiple_of(2)}
      .build(dir / "sm90/demo.so");
  FakePlugin{.id = "1", .ops = {kSized, kRare}, .extra_source = mark_on_load(dir / "generic.mark")}
      .build(dir / "generic/demo.so");
  FakePlugin{.ops = {kSized, kRare}, .extra_source = mark_on_load(dir / "spare.mark")}.build(
      dir / "demo.so");
  const LogCapture log;

  const Plugin plugin = open("demo", rooted(dir.path()));
  const Report predicted = plugin.report(cuda(0));
  EXPECT_FALSE(exists(dir / "generic.mark"));
  plugin.load(cuda(0));
  EXPECT_TRUE(exists(dir / "generic.mark")) << "nothing is left to load under graph capture";
  EXPECT_EQ(call_sized(plugin, cuda(0), 4), 91);
  EXPECT_EQ(call_sized(plugin, cuda(0), 2), 90);
  EXPECT_EQ(call_sized(plugin, cuda(0), 1), 1);
  EXPECT_EQ(call_for_int(plugin, cuda(0), "rare"), 1);
  EXPECT_FALSE(exists(dir / "spare.mark"));

  const Report report = plugin.report(cuda(0));
  EXPECT_EQ(report.text(), predicted.text());
  EXPECT_EQ(chosen_in(dir, report), "sm90a/demo.so");
  EXPECT_EQ(listing(dir, report),
            (Names{"sm90a/demo.so arch ok", "sm90/demo.so arch ok", "generic/demo.so generic ok",
                   "demo.so generic not-tried"}));
  EXPECT_EQ(report.candidates().at(1).ops, (Names{"hopper", "sized"}));
  EXPECT_MENTIONS(report.text(), "+ generic", "serves rare, and declined calls of sized");

  const Error elsewhere = error_of([&] { call_for_int(plugin, cuda(1), "hopper"); });
  EXPECT_EQ(elsewhere.code(), ARCHLOAD_NO_SUCH_OP);
  EXPECT_MENTIONS(elsewhere.what(), native("sm90/demo.so has the op, but has no code for sm80"));

  const Plugin precise = open("demo", rooted(dir.path(), {.precise = true}));
  EXPECT_EQ(call_sized(precise, cuda(0), 2), 1);
  EXPECT_MENTIONS(error_of([&] { call_for_int(precise, cuda(0), "hopper"); }).what(), "fast math");

  const Plugin strict = open("demo", rooted(dir.path(), {.strict = true}));
  EXPECT_EQ(call_sized(strict, cuda(0), 2), 90);
  const Error declined = error_of([&] { call_sized(strict, cuda(0), 1); });
  EXPECT_EQ(declined.code(), ARCHLOAD_INVALID_ARGUMENT);
  EXPECT_MENTIONS(declined.what(), "demo.sized: ", "91 says no", "90 says no", "strict mode is on");
  EXPECT_MENTIONS(error_of([&] { call_for_int(strict, cuda(0), "rare"); }).what(), "strict mode");

  const Plugin forced = open("demo", rooted(dir.path(), {.variant = "sm90a"}));
  EXPECT_MENTIONS(error_of([&] { call_sized(forced, cuda(0), 2); }).what(), "91 says no");
  EXPECT_EQ(log.warnings, Names{});
}

TEST(OpChoice, TheVariantThatTakesACallGetsItsOwnStateAndScratch) {
  const TempDir dir;
  const auto build = [&](const std::string& variant, int bytes, const std::string& declines) {
    FakePlugin{.id = "(frame->scratch_bytes >= (size_t)frame->state) * (size_t)frame->state",
               .ops = {kSized},
               .extra_source = R"(
      archload_status init(const archload_frame* f, void** state) { *state = (void*)BYTES; return 0; }
      archload_status size(const archload_frame* f, uint64_t* n) { *n = (size_t)f->state; return 0; })",
               .flags = {"-DINIT=init", "-DSCRATCH=size", "-DBYTES=" + std::to_string(bytes)},
               .declines = declines}
        .build(dir / (variant + "/demo.so"));
  };
  build("sm100", 8, unless_multiple_of(2));
  build("generic", 32, "");
  const Op op = open("demo", rooted(dir.path())).op("sized");
  int32_t result = 0;
  const TensorView out(&result, cpu(), {1});
  char scratch[32];
  op.on(nullptr).with_scratch(scratch, 8)(out, 2);
  EXPECT_EQ(result, 8);
  EXPECT_MENTIONS(error_of([&] { op.on(nullptr).with_scratch(scratch, 8)(out, 1); }).what(),
                  "needs 32 bytes");
  op.on(nullptr).with_scratch(scratch, 32)(out, 1);
  EXPECT_EQ(result, 32);
  EXPECT_EQ(op.scratch_bytes(out, 2), 32U) << "enough for whichever takes the real call";
}

TEST(OpChoice, ALaterVariantThatDoesNotFitIsNamed) {
  const TempDir dir;
  FakePlugin{.id = "100", .ops = {kSized}, .declines = "1"}.build(dir / "first/sm100/demo.so");
  const auto open_with = [&](const std::string& second) {
    return open("demo", {.roots = {dir / "first", dir / second}});
  };
  const LogCapture log;

  FakePlugin{.ops = {"sized(Tensor! out, int n, int more=0)"}}.build(dir / "longer/demo.so");
  EXPECT_MENTIONS(error_of([&] { call_sized(open_with("longer"), cpu(), 1); }).what(),
                  "100 says no", "where an earlier variant has sized(Tensor! out, int n)");
  write_file(dir / "empty/demo.so", "");
  EXPECT_MENTIONS(error_of([&] { call_for_int(open_with("empty"), cpu(), "rare"); }).what(),
                  "may have the op, but is empty");
  FakePlugin{.id = "1", .ops = {kSized}, .version = "0.9"}.build(dir / "older/demo.so");
  EXPECT_EQ(call_sized(open_with("older"), cpu(), 1), 1);

  ASSERT_EQ(log.warnings.size(), 3U);
  EXPECT_MENTIONS(log.warnings[1], "gets nothing from", "is empty");
  EXPECT_MENTIONS(log.warnings[2], "is version 0.9", "which is version 1.0");
}

TEST(OpChoice, TheCpuGetsAnOpThatTheChosenVariantHasForGpusAlone) {
  const TempDir dir;
  FakePlugin{.id = "100", .extra_source = "ARCHLOAD_DECLARE_GPU_ONLY(only, \"identify\");"}.build(
      dir / "sm100/demo.so");
  FakePlugin{.id = "1"}.build(dir / "generic/demo.so");
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 1);
}

TEST(OpChoice, ADeclarationWithoutItsFunctionFailsTheLoad) {
  const TempDir dir;
  FakePlugin{.extra_source = "ARCHLOAD_DECLARE_DECLINES(half, \"identify\");"}.build(dir /
                                                                                     "demo.so");
  EXPECT_MENTIONS(error_of([&] { open("demo", rooted(dir.path())).load(cpu()); }).what(),
                  "only one of `accepts`");
}

}  // namespace
}  // namespace archload::test
