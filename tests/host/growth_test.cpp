// What this host does with plugins and callers from a later release, and with wrong declarations.
#include "host/helpers.hpp"

namespace archload::test {
namespace {

class Growth : public testing::Test {
 protected:
  // A plugin with the op `identify`, these others, and these further records.
  Plugin plugin_with(const Names& ops, const Names& records = {}, int abi = 1) {
    FakePlugin fake{.id = "7", .abi = abi};
    fake.ops.insert(fake.ops.end(), ops.begin(), ops.end());
    fake.extra_source =
        "__attribute__((used, section(\".archload.manifest\"))) const char more[] = \"\"";
    for (const std::string& record : records) fake.extra_source += " \"" + record + "\\0\"";
    fake.extra_source += ';';
    const std::string root = dir / std::to_string(++built);
    fake.build(root + "/generic/demo.so");
    return open("demo", rooted(root));
  }

  static std::string verdict_on(const Plugin& plugin) {
    const Candidate candidate = plugin.report(cpu()).candidates().at(0);
    return candidate.verdict + ": " + candidate.detail;
  }

  TempDir dir;
  int built = 0;
};

TEST_F(Growth, AnOpThatThisHostCannotReadFailsAlone) {
  const Plugin plugin =
      plugin_with({"a(Matrix m)", "b(int! n)", "c(Tensor! out) -> str", "d(dtype t=float4)",
                   "e(Tensor! out)", "f(Tensor! out)", "g(Tensor! out, Tensor? x=None)"},
                  {"returns=e: out = f32[sqrt(4)]", "returns=f: out = float4[1]",
                   "autocast=g: x = warp", "colour=identify: blue"});
  EXPECT_EQ(call_for_int(plugin, cpu()), 7);
  const std::pair<const char*, const char*> causes[] = {
      {"a", "'Matrix'"}, {"b", "'int!'"},   {"c", "'-> str'"}, {"d", "'float4'"},
      {"e", "'sqrt(4)"}, {"f", "'float4'"}, {"g", "'warp'"}};
  for (const auto& cause : causes) {
    const Error error = error_of([&] { call_for_int(plugin, cpu(), cause.first); });
    EXPECT_EQ(error.code(), ARCHLOAD_UNUSABLE);
    EXPECT_MENTIONS(error.what(), "demo." + std::string(cause.first) + ": needs a newer archload",
                    cause.second);
  }
  EXPECT_MENTIONS(verdict_on(open("demo", rooted(dir / "1", {.required_ops = {"a"}}))),
                  "missing-op");
}

TEST_F(Growth, EveryEarlierAbiLoadsAndALaterOneIsNamed) {
  EXPECT_EQ(call_for_int(plugin_with({}, {}, 1), cpu()), 7);
  EXPECT_EQ(call_for_int(plugin_with({}, {"needs=returns,gpu_only"}, 2), cpu()), 7);
  EXPECT_MENTIONS(verdict_on(plugin_with({"a schema of the future"}, {}, 4)),
                  "abi-mismatch: has plugin ABI 4");
}

TEST_F(Growth, AWrongDeclarationFailsTheLoadAndNamesItsOp) {
  const Names ops{"f(Tensor x, int k, Tensor! out)", "g(Tensor grad_out, float k, Tensor! grad_x)"};
  const std::string returns = "returns=f: out = like(x)";
  const std::pair<Names, const char*> cases[] = {
      {{"returns=f: out = f32[n]"}, "no argument 'n'"},
      {{"returns=f: out = y.dtype[k]"}, "no argument 'y'"},
      {{"returns=f: x = f32[k]"}, "'x' is not a tensor that the op writes"},
      {{"returns=f: out = like(k)"}, "'k' is of type int"},
      {{"returns=f: out = like(out)"}, "no output can depend on it"},
      {{"returns=f: out = f32[k"}, "ends too soon"},
      {{"returns=f: out = f32[], out = f32[]"}, "names out twice"},
      {{"returns=f: out = f32[] if k"}, "neither a bool nor optional"},
      {{"returns=f: out = f32[" + std::string(99, '(')}, "nests more than"},
      {{returns, returns}, "there are two"},
      {{returns, "backward=f: h"}, "there is no op 'h'"},
      {{"backward=f: g"}, "the op must return tensors"},
      {{"returns=f: out = like(x) strided as k"}, "'k' is of type int"},
      {{"autocast=f: out = f32"}, "'out' is not a tensor that the op only reads"},
      {{"autocast=f: x"}, "'x' is not like 'x = autocast'"},
      {{returns, "backward=f: g"}, "'k' of g has another type in f"}};
  for (const auto& [records, words] : cases) {
    EXPECT_MENTIONS(verdict_on(plugin_with(ops, records)), "not-a-plugin", "record of 'f'", words);
  }
}

TEST_F(Growth, ALongerStructIsRefusedOnlyIfItSetsWhatIsUnknown) {
  struct {
    archload_call_options known;
    int64_t unknown;
  } options{};
  options.known.size = sizeof options;
  int32_t result = 0;
  const TensorView out(&result, cpu(), {1});
  const Op op = plugin_with({}).op("identify");
  EXPECT_EQ(archload_call(op.handle(), &out.value(), 1, &options.known), ARCHLOAD_OK);
  options.unknown = 1;
  result = 0;
  EXPECT_EQ(archload_call(op.handle(), &out.value(), 1, &options.known), ARCHLOAD_INVALID_ARGUMENT);
  EXPECT_MENTIONS(archload_last_error(), "archload_call_options sets a field");
  EXPECT_EQ(result, 0);
}

}  // namespace
}  // namespace archload::test
