// `archload build`, and source that only adds ops to another variant.
#include <utility>

#include "jit/fixture.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

class Ahead : public SourceBuild {
 protected:
  Result build(const std::string& path, const std::string& gpus) const {
    return run_archload({"build", path, "--gpu", gpus, "--output", output}, {environment});
  }

  // As in a container that has only what was built.
  std::string load_built(const std::string& gpu) const {
    return run_archload({"load", "demo", "--root", output}, {with_gpus(gpu, {{"PATH", ""}})}).all();
  }

  // Whose one op has that name.
  static std::string plugin_with(const std::string& op) {
    std::string code = small_plugin("\"1\"");
    return code.replace(code.find("answer("), 6, op);
  }

  std::string output = dir / "out put";
};

TEST_F(Ahead, EachGpuGetsWhatALoadWouldHaveBuilt) {
  SKIP_WITHOUT_NVCC();
  use_nvcc();
  write_file(source, plugin_with("portable"));
  write_file(root + "/sm90/demo.cu", plugin_with("hopper"));
  const Result built = build(root, "H100; 8.0+PTX");
  ASSERT_EQ(built.status, 0) << built.all();
  EXPECT_FALSE(exists(cache));
  EXPECT_MENTIONS(load_built("9.0"), "SASS for sm90; fast math", "SASS for sm90; precise math",
                  "hopper(", "portable(");
  EXPECT_MENTIONS(load_built("8.6"), "sm80/demo.so", "SASS for sm86");
  EXPECT_MENTIONS(load_built("12.0"), "PTX that the driver compiles for sm120");
  const Result audited = run_archload({"audit", output, "--require", "sm80,sm90a"});
  EXPECT_EQ(audited.status, 0) << audited.all();
  EXPECT_MENTIONS(audited.out, "portable from sm90/demo.next1.so");
}

TEST_F(Ahead, AFailureLeavesTheRootAsItWasAndASuccessLeavesNothingStale) {
  write_file(source, "#error not yet");
  EXPECT_MENTIONS(build(source, "cpu").err, "for cpu", "error: #error not yet");
  EXPECT_FALSE(exists(output));

  const std::string stale = write_file(output + "/generic/demo.next1.so", "old");
  write_file(source, plugin_with("portable"));
  environment["CUDACXX"] = dir / "gone";
  const Result partly = build(source, "cpu,sm90");
  EXPECT_EQ(partly.status, 1);
  EXPECT_MENTIONS(partly.err, "needs an nvcc for sm90");
  EXPECT_FALSE(exists(output + "/generic/demo.so"));
  EXPECT_EQ(build(source, "cpu").status, 0);
  EXPECT_FALSE(exists(stale));
  EXPECT_MENTIONS(load_built(""), "portable(");

  EXPECT_EQ(build(source, " ").status, 2);
  EXPECT_MENTIONS(build(source + "x", "cpu").err, "does not exist");
  EXPECT_MENTIONS(build(output, "cpu").err, "is neither");
}

TEST_F(Ahead, APythonFileGoesToThePackage) {
  const std::string file = write_file(dir / "kernels.py", "");
  environment["ARCHLOAD_PYTHON"] = write_script(dir / "python", "printf '%s|' \"$@\"");
  EXPECT_EQ(build(file, "A100,9.0a").out,
            "-m|archload.triton|" + file + "|--gpu|sm80,sm90a|--output|" + output + "|");
  write_script(dir / "python", "exit 1");
  EXPECT_MENTIONS(build(file, "A100").err, "a Python that has the archload package");
}

TEST_F(Ahead, SourceAfterACompiledVariantIsBuiltOnlyForAnOpThatItAdds) {
  FakePlugin{}.build(root + "/sm100/demo.so");
  write_file(source, plugin_with("identify"));
  EXPECT_MENTIONS(load().out, "not-tried");
  write_file(source, plugin_with("rare") + "ARCHLOAD_DECLARE_GPU_ONLY(only, \"rare\");");
  EXPECT_MENTIONS(load().out, "not-tried");
  write_file(source, plugin_with("rare"));
  const std::string beside = FakePlugin{.ops = {"other()"}}.build(root + "/demo.so");
  EXPECT_MENTIONS(load().out, "serves other", "not-tried");
  EXPECT_EQ(compilations(), 0);

  remove_all(beside);
  const std::string working =
      std::exchange(environment["CXX"], write_script(dir / "killed", "kill -9 $$"));
  const Result killed = load();
  EXPECT_EQ(killed.status, 1) << "or a handle would go without the op for good";
  EXPECT_MENTIONS(killed.first_line(), "was not built");
  environment["CXX"] = working;
  EXPECT_MENTIONS(load().out, "serves rare", "identify(", "rare(");
}

}  // namespace
}  // namespace archload::test
