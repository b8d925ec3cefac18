// Calling ops: arguments, state, scratch and errors.
#include <cstring>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

class Calls : public testing::Test {
 protected:
  template <class... Args>
  std::string echo(const Args&... args) {
    plugin.op("echo")(out, args...);
    return text;
  }

  template <class... Args>
  std::string echo_error(const Args&... args) {
    const Error error = error_of([&] { echo(args...); });
    EXPECT_EQ(error.code(), ARCHLOAD_INVALID_ARGUMENT) << error.what();
    EXPECT_STREQ(text, "") << "written despite the error";
    return error.what();
  }

  std::string echo_by_name(const std::vector<archload_value>& args,
                           std::vector<const char*> names) {
    archload_call_options options{};
    options.size = sizeof options;
    options.keyword_count = static_cast<uint32_t>(names.size());
    options.keywords = names.data();
    const archload_status status =
        archload_call(plugin.op("echo").handle(), args.data(), args.size(), &options);
    return status == ARCHLOAD_OK ? text : archload_last_error();
  }

  Plugin plugin = open("test_ops", rooted(kTestRoot));
  char text[128] = {};
  TensorView out{text, cpu(), kUInt8, {sizeof text}};
  float numbers[6] = {1, 2, 3, 4, 5, 6};
};

TEST_F(Calls, TheSchemaComesFromTheSignature) {
  Names schemas;
  for (const OpInfo& op : plugin.ops(cpu())) schemas.push_back(op.schema);
  EXPECT_MENTIONS(testing::PrintToString(schemas),
                  "echo(Tensor! out, int count, float scale=0.5, bool flag=True, str label='a, b', "
                  "Tensor? extra=None, int? limit=None)",
                  "corner(Tensor! out, Tensor matrix)");
}

TEST_F(Calls, DefaultsAndOptionalArguments) {
  EXPECT_EQ(echo(3), "3 0.5 1 a, b none -1 0");
  EXPECT_EQ(echo(3, 2), "3 2 1 a, b none -1 0");
  EXPECT_EQ(echo(-4, 1.5F, false, std::string("x"), TensorView(numbers, cpu(), {2, 3}), 9),
            "-4 1.5 0 x [2, 3] 9 0");
  EXPECT_EQ(echo(0, 1.0, true, "y", std::nullopt, std::optional<int>(5)), "0 1 1 y none 5 0");
}

TEST_F(Calls, TheStreamReachesThePlugin) {
  plugin.op("echo").on(static_cast<void*>(numbers))(out, 1);
  EXPECT_MENTIONS(text, std::to_string(reinterpret_cast<uintptr_t>(numbers)));
}

TEST_F(Calls, Keywords) {
  EXPECT_EQ(echo_by_name({to_value(7), to_value(2), to_value(out)}, {"limit", "count", "out"}),
            "2 0.5 1 a, b none 7 0");
  EXPECT_MENTIONS(echo_by_name({to_value(out), to_value(1), to_value(2)}, {"count"}),
                  "'count' is given twice");
  EXPECT_MENTIONS(echo_by_name({to_value(out), to_value(1)}, {"cuont"}), "no argument 'cuont'");
}

TEST_F(Calls, WrongArgumentsNameTheOpAndTheArgument) {
  EXPECT_MENTIONS(echo_error(), "test_ops.echo: 'count' is missing");
  EXPECT_MENTIONS(echo_error(1.5), "test_ops.echo: 'count' must be int, not float");
  EXPECT_MENTIONS(echo_error(std::nullopt), "'count' must be int, not None");
  EXPECT_MENTIONS(echo_error(1, 1, 1), "'flag' must be bool, not int");
  EXPECT_MENTIONS(echo_error(1, 1, true, static_cast<const char*>(nullptr)),
                  "'label' is a null string");
  EXPECT_MENTIONS(echo_error(1, 1, true, "", 4), "'extra' must be Tensor or None, not int");
  EXPECT_MENTIONS(echo_error(1, 1, true, "", nullptr, 1, 1), "at most 7 arguments, not 8");
  EXPECT_MENTIONS(echo_error(archload_value{99, 0, {}}), "unknown type");
}

TEST_F(Calls, WrongTensors) {
  const auto with_extra = [&](const auto& tensor) { return echo_error(1, 1, true, "", tensor); };
  EXPECT_MENTIONS(with_extra(TensorView(numbers, cuda(1), {1})), "'extra' is on cuda:1", "cpu");
  EXPECT_MENTIONS(with_extra(TensorView(numbers, Device{8, 0}, {1})), "device type 8");
  EXPECT_MENTIONS(with_extra(TensorView(numbers, cpu(), {-1})), "'extra' has a negative size");
  EXPECT_MENTIONS(with_extra(TensorView(static_cast<float*>(nullptr), cpu(), {1})), "has no data");
  EXPECT_MENTIONS(with_extra(archload_value{ARCHLOAD_VALUE_TENSOR, 0, {}}), "null tensor");
  archload_tensor deep = out.raw();
  deep.ndim = 99;
  EXPECT_MENTIONS(with_extra(deep), "99 dimensions");
  EXPECT_MENTIONS(echo(1, 1, true, "", TensorView(static_cast<float*>(nullptr), cpu(), {0, 4})),
                  "[0, 4]");
}

TEST_F(Calls, ReadOnlyTensorsAreNeverWritten) {
  const TensorView constant(static_cast<const float*>(numbers), cpu(), {2, 3});
  EXPECT_MENTIONS(error_of([&] { plugin.op("corner")(constant, constant); }).what(),
                  "'out' is read-only");
  EXPECT_EQ(numbers[0], 1);
}

TEST_F(Calls, ThePluginAlwaysGetsStridesAndNoOffset) {
  float result = 0;
  const auto corner = [&](const auto& matrix) {
    plugin.op("corner")(TensorView(&result, cpu(), {1}), matrix);
    return result;
  };
  const int64_t shape[] = {2, 2};
  const Device pinned{ARCHLOAD_DEVICE_CUDA_PINNED, 0};
  EXPECT_EQ(corner(archload_tensor{numbers, pinned, 2, kFloat32, shape, nullptr, sizeof(float)}),
            5);
  EXPECT_EQ(corner(TensorView(numbers, cpu(), {2, 2}, {3, 2})), 6);
  EXPECT_MENTIONS(error_of([&] { corner(TensorView(numbers, cpu(), {6})); }).what(),
                  "test_ops.corner: 'matrix' must be 2-dimensional, not [6]");
  EXPECT_MENTIONS(error_of([&] { corner(TensorView(numbers, cpu(), kInt32, {2, 2})); }).what(),
                  "'matrix' must be float32, not int32");
}

TEST_F(Calls, ScratchMemory) {
  const Op reverse = plugin.op("reverse");
  const TensorView values(numbers, cpu(), {6});
  ASSERT_EQ(reverse.scratch_bytes(values), sizeof numbers);
  float scratch[6];
  EXPECT_MENTIONS(error_of([&] { reverse(values); }).what(), "needs 24 bytes of scratch",
                  "given 0");
  EXPECT_MENTIONS(error_of([&] { reverse.with_scratch(scratch, 23)(values); }).what(), "given 23");
  reverse.with_scratch(scratch, sizeof scratch)(values);
  EXPECT_EQ(std::vector<float>(numbers, numbers + 6), (std::vector<float>{6, 5, 4, 3, 2, 1}));

  archload_call_options options{};
  options.size = sizeof options;
  options.allocate_scratch = [](void* memory, archload_device, uint64_t) { return memory; };
  const archload_value argument = to_value(values);
  EXPECT_EQ(archload_call(reverse.handle(), &argument, 1, &options), ARCHLOAD_OUT_OF_MEMORY);
  options.allocate_context = scratch;
  EXPECT_EQ(archload_call(reverse.handle(), &argument, 1, &options), ARCHLOAD_OK);
  EXPECT_EQ(numbers[0], 1);
}

TEST_F(Calls, AnOpWithoutTensorsNeedsItsDeviceNamed) {
  EXPECT_MENTIONS(error_of([&] { plugin.op("misbehave")("x"); }).what(), "Name the device");
  EXPECT_MENTIONS(
      error_of([&] { plugin.op("mark").on(cpu())(TensorView(numbers, cuda(0), {1})); }).what(),
      "tensors are on a GPU");
}

TEST_F(Calls, APluginThatThrowsGivesAnErrorAndLivesOn) {
  const Op misbehave = plugin.op("misbehave");
  const Error thrown = error_of([&] { misbehave.on(cpu())("exception"); });
  EXPECT_EQ(thrown.code(), ARCHLOAD_OP_FAILED);
  EXPECT_STREQ(thrown.what(), "test_ops.misbehave: the op lost its way");
  EXPECT_EQ(misbehave.on(cpu()).try_call("integer"), ARCHLOAD_OP_FAILED);
  EXPECT_MENTIONS(archload_last_error(), "not a std::exception");
  EXPECT_MENTIONS(error_of([&] { misbehave.on(cpu())("\033[2J"); }).what(), "\\x1b[2J");
  EXPECT_EQ(call_for_int(plugin, cpu(), "mark"), 2);
}

TEST_F(Calls, TwoVariantsKeepTheirOwnInlineStatics) {
  const TempDir dir;
  const std::string built = plugin.report(cpu()).chosen()->path;
  copy_file(built, dir / "a/test_ops.so");
  copy_file(built, dir / "b/test_ops.so");
  const Plugin a = open("test_ops", rooted(dir / "a"));
  EXPECT_EQ(call_for_int(a, cpu(), "count_calls"), 1);
  EXPECT_EQ(call_for_int(a, cpu(), "count_calls"), 2);
  EXPECT_EQ(call_for_int(open("test_ops", rooted(dir / "b")), cpu(), "count_calls"), 1);
}

TEST_F(Calls, StateIsMadeOnceAndSharedBetweenHandles) {
  int32_t first[3] = {};
  int32_t second[3] = {-1, -1, -1};
  plugin.op("read_state")(TensorView(first, cpu(), {3}));
  open("test_ops", rooted(kTestRoot)).op("read_state")(TensorView(second, cpu(), {3}));
  EXPECT_EQ(first[0], ARCHLOAD_DEVICE_CPU);
  EXPECT_EQ(std::memcmp(first, second, sizeof first), 0);
}

TEST(State, EachDeviceHasItsOwnAndAFailedInitIsAFailedLoad) {
  if (!in_own_process(with_gpus("9.0,9.0,9.0"))) return;
  const TempDir dir;
  FakePlugin{.id = "*(int*)frame->state",
             .extra_source = R"(
    static archload_status init(const archload_frame* frame, void** state) {
      static int states[4], made;
      if (frame->device.index == 2) return frame->set_error(frame, "no handle"), ARCHLOAD_OP_FAILED;
      states[made] = 100 * (made + 1) + frame->device.index;
      *state = &states[made++];
      return ARCHLOAD_OK;
    })",
             .flags = {"-DINIT=init"}}
      .build(dir / "demo.so");
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_EQ(call_for_int(plugin, cuda(1)), 101);
  EXPECT_EQ(call_for_int(plugin, cuda(0)), 200);
  EXPECT_EQ(call_for_int(plugin, Device{ARCHLOAD_DEVICE_CUDA_MANAGED, 1}), 101);
  EXPECT_MENTIONS(error_of([&] { plugin.load(cuda(2)); }).what(), "load-failed", "no handle");
}

TEST(CApi, NullsAndUnsetSizesAreErrors) {
  archload_plugin* plugin = nullptr;
  EXPECT_EQ(archload_open(nullptr, nullptr, &plugin), ARCHLOAD_INVALID_ARGUMENT);
  EXPECT_MENTIONS(archload_last_error(), "'name' is NULL");
  archload_options options{};
  EXPECT_EQ(archload_open("demo", &options, &plugin), ARCHLOAD_INVALID_ARGUMENT);
  EXPECT_MENTIONS(archload_last_error(), "archload_options.size");
  EXPECT_EQ(archload_load(nullptr, cpu()), ARCHLOAD_INVALID_ARGUMENT);
  EXPECT_EQ(archload_call(nullptr, nullptr, 0, nullptr), ARCHLOAD_INVALID_ARGUMENT);

  // What lies past a shorter struct is not read.
  options.size = offsetof(archload_options, variant);
  options.variant = "nonsense";
  EXPECT_EQ(archload_open("demo", &options, &plugin), ARCHLOAD_OK);
  archload_close(plugin);
}

}  // namespace
}  // namespace archload::test
