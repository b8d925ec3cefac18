// archload verify, on variants with planted faults.
#include "authors/fixture.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

// A plugin in C whose one op doubles its input, and then does `fault`. It has no kernels, but the
// stand-in driver's memory is the host's.
struct Doubler {
  std::string fault{};
  std::string example = "out=f32[2,50], input=f32[2,50]:1..2";
  std::string generator{};
  bool for_gpu = false;

  void build(const std::string& path) const {
    Arguments flags{"-I" ARCHLOAD_TEST_SOURCE_DIR "/include"};
    if (for_gpu) {
      flags.insert(flags.end(),
                   {"-DARCHLOAD_CUDA_VERSION=12.0", "-DARCHLOAD_FAST_MATH", "-DARCHLOAD_NO_CPU"});
    }
    const auto define = [](const std::string& name, const std::string& value) {
      return "#define " + name + " " + value + "\n";
    };
    build_library(path,
                  (for_gpu ? device_code_source({{"sass 90a"}}) : "") + "\n" +
                      define("FAULT", fault) + define("GENERATOR", generator) +
                      define("EXAMPLE", '"' + example + '"') + R"c(
      #include <archload/plugin.h>
      ARCHLOAD_DECLARE_MANIFEST(manifest, "demo", "1");
      ARCHLOAD_DECLARE_OP(record, "twice(Tensor! out, Tensor input, float factor=2)");
      static archload_status twice(const archload_frame* frame) {
        float* out = frame->args[0].as.tensor->data;
        float* input = frame->args[1].as.tensor->data;
        for (int at = 0; at < 100; ++at) out[at] = input[at] * frame->args[2].as.real;
        FAULT;
        return frame->scratch != 0 && frame->scratch_bytes >= 64 ? 0 : 1;
      }
      static archload_status scratch(const archload_frame* frame, uint64_t* bytes) {
        *bytes = 64;
        return 0;
      }
      static archload_status generate(const archload_frame* frame) {
        float* input = frame->args[1].as.tensor->data;
        GENERATOR;
        return 0;
      }
      static const archload_example example = {sizeof example, EXAMPLE, 1e-3, generate};
      static const archload_op_def op = {sizeof op, record, twice, scratch,
                                         sizeof EXAMPLE > 1 ? &example : 0};
      static const archload_op_def* const ops[] = {&op, 0};
      static const archload_plugin_table table = {sizeof table, 1, manifest, ops};
      const archload_plugin_table* archload_plugin_entry(uint32_t abi) { return &table; })c",
                  flags);
  }
};

class Verify : public Author {
 protected:
  Verify() { environment = without_gpus(environment); }

  Result verify(const Arguments& more = {}) const {
    Arguments words{"verify", "demo", "--root", root};
    words.insert(words.end(), more.begin(), more.end());
    return archload(words);
  }

  Result compare(const Doubler& reference, const Doubler& other) const {
    reference.build(root + "/sm100/demo.so");
    other.build(root + "/generic/demo.so");
    return verify();
  }
};

TEST_F(Verify, PrintsTheErrorAndPassesWithinTheTolerance) {
  const Result result = compare({.generator = "input[0] = 50"}, {"out[7] += 0.05f"});
  EXPECT_EQ(result.status, 0) << result.all();
  EXPECT_MENTIONS(result.out, "tolerance 0.001", "reference", "5.00e-04", " us  ok",
                  "Passed: 1 example");
}

TEST_F(Verify, CatchesEachKindOfFault) {
  const std::pair<std::string, std::string> faults[] = {
      {"out[7] += 0.01f", "element 7 of 'out'"},
      {"out[99] = __builtin_nanf(\"\")", "element 99 of 'out' is nan"},
      {"input[3] = 0", "wrote to 'input'"},
      {"frame->set_error(frame, \"out of luck\"); return 2", "out of luck"}};
  for (const auto& [fault, complaint] : faults) {
    const Result result = compare({}, {fault});
    EXPECT_EQ(result.status, 1);
    EXPECT_MENTIONS(result.out, "FAILED: " + complaint, "FAILED: 1 problem.");
  }
}

TEST_F(Verify, HoldsIntegersToAnExactMatch) {
  const std::string example = "out=i32[100], input=f32[100]:1..2";
  const Result result = compare({.example = example}, {"((int*)out)[3] += 5", example});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.out, "element 3 of 'out'", "integers must match exactly");
}

TEST_F(Verify, SaysWhenNoKernelRan) {
  EXPECT_MENTIONS(compare({}, {}).out, "No kernel ran on a GPU.");
  Doubler{.for_gpu = true}.build(root + "/sm90/demo.so");
  environment["STAND_IN_GPUS"] = "9.0";
  EXPECT_OMITS(verify().out, "No kernel ran");
  EXPECT_MENTIONS(verify({"--json"}).out, R"("ran_on_gpu": true)");
}

TEST_F(Verify, RunsNothingOfADisabledPlugin) {
  environment["ARCHLOAD_DISABLE"] = "demo";
  const Result result = compare({}, {});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.all(), "ARCHLOAD_DISABLE");
  EXPECT_OMITS(result.all(), "reference");
}

TEST_F(Verify, ComparesWhatOpsReturnAndTheListsThatTheyWrite) {
  const auto build = [&](const std::string& folder, const std::string& fault) {
    const std::string source =
        write_file(root + "/" + folder + "/demo.txt", "#define FAULT " + fault + R"c++(
#include <archload/plugin.hpp>
          using namespace archload;
          void sized(const Context& call, DeferredTensor out) { fill_zero(call, out.allocate({2 + FAULT})); }
          void listed(const Context&, MutableTensors all, Ints k) { *all[1].data<float>() = k[0] + FAULT; }
          int64_t scalar(const Context&, Tensor) { return (int64_t{1} << 60) + FAULT; }
          ARCHLOAD_PLUGIN(demo, "1")
          ARCHLOAD_OP(sized, "out")
          ARCHLOAD_RETURNS(sized, "out = f32[?]")
          ARCHLOAD_EXAMPLE(sized, "", 1)
          ARCHLOAD_OP(listed, "all, *, k")
          ARCHLOAD_EXAMPLE(listed, "all=[f32[2,2], f32[1]], k=[4]", 0)
          ARCHLOAD_OP(scalar, "x") ARCHLOAD_EXAMPLE(scalar, "x=f32[1]", 1))c++");
    const Result built =
        run({ARCHLOAD_TEST_CXX_COMPILER, "-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden",
             kIncludeOption, "-xc++", source, "-o", root + "/" + folder + "/demo.so"});
    ASSERT_EQ(built.status, 0) << built.all();
  };
  build("sm100", "0");
  build("generic", "0");
  EXPECT_MENTIONS(verify().out, "Passed: 3 examples");
  build("generic", "1");
  EXPECT_MENTIONS(verify().out, "'out' is float32[3], not float32[2]", "of 'all[1]' is 5, not 4",
                  "the result is 1152921504606846977, not 1152921504606846976",
                  "FAILED: 3 problems");
}

TEST_F(Verify, AcceptsTheSameNansAndInfinities) {
  const std::string special = "out[0] = __builtin_nanf(\"\"); out[1] = __builtin_inff(); ";
  EXPECT_EQ(compare({special}, {special + "out[2] += 1e-4f"}).status, 0);
  EXPECT_EQ(compare({special}, {special + "out[2] += 1"}).status, 1);
}

TEST_F(Verify, HoldsAGpuVariantToTheCpuWhateverTheEnvironmentPrefers) {
  Doubler{}.build(root + "/generic/demo.so");
  Doubler{.fault = "out[0] = 9", .for_gpu = true}.build(root + "/sm90/demo.so");
  EXPECT_MENTIONS(verify().out, "Nothing to compare", "Not run on cpu", "sm90/demo.so");
  environment["STAND_IN_GPUS"] = "8.0,9.0,9.0";
  environment["ARCHLOAD_PRECISE"] = "1";
  const Result result = verify();
  EXPECT_MENTIONS(result.out, "sm90          cuda:1  fast", "is 9, not", "FAILED: 1 problem.");
  EXPECT_MENTIONS(verify({"--json"}).out, R"("passed": false)", R"("status": "failed")");
  EXPECT_MENTIONS(verify({"--device", "2"}).out, "cuda:2  fast");
}

TEST_F(Verify, SaysWhenThereIsNothingToCompare) {
  Doubler{}.build(root + "/generic/demo.so");
  const Result alone = verify();
  EXPECT_EQ(alone.status, 0);
  EXPECT_MENTIONS(alone.out, "Nothing to compare: only generic on cpu runs here");
  EXPECT_OMITS(alone.out, "Passed");
  EXPECT_EQ(verify({"--must-compare"}).status, 1);
  EXPECT_MENTIONS(compare({.example = ""}, {.example = ""}).out, "declares no example",
                  "Nothing to compare");
}

TEST_F(Verify, NamesWhatIsWrongWithAnExample) {
  const std::pair<std::string, std::string> examples[] = {
      {"out=f32[100]", "gives no 'input'"},
      {"out=f31[100], input=f32[100]", "no known dtype"},
      {"out=f32, input=f32[100]", "has no shape"},
      {"out=f32[-1], input=f32[100]", "not a number"},
      {"out=f32[99999,99999], input=f32[100]", "larger than"},
      {"out=f32[100], input=f32[100]:2..1", "no sound range"},
      {"out=f32[100], input=f32[100], factor=big", "'big' is not a value"},
      {"out=f32[100], input=f32[100], other=1", "'other=1'"}};
  for (const auto& [example, complaint] : examples) {
    Doubler{.example = example}.build(root + "/generic/demo.so");
    const Result result = verify();
    EXPECT_EQ(result.status, 1);
    EXPECT_MENTIONS(result.out, "the example is wrong", complaint);
  }
}

TEST_F(Verify, FailsForADamagedVariantOrNoPlugin) {
  EXPECT_MENTIONS(verify().err, "demo was not found");
  EXPECT_EQ(compare({}, {}).status, 0);
  EXPECT_EQ(verify({"--op", "thrice"}).status, 2);
  write_file(root + "/sm90/demo.so", "");
  const Result result = verify();
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.out, "FAILED to load", "sm90/demo.so is empty");
}

TEST_F(Author, VerifyPassesOnCommonOps) {
  if (!exists(ARCHLOAD_TEST_BUILD_DIR "/lib/archload/generic/common_ops.so")) {
    GTEST_SKIP() << "needs common_ops";
  }
  const Result result = archload({"verify", "common_ops"});
  EXPECT_EQ(result.status, 0) << result.all();
  EXPECT_MENTIONS(result.out, "rmsnorm(out=");
  EXPECT_OMITS(result.out, "declares no example");
}

}  // namespace
}  // namespace archload::test
