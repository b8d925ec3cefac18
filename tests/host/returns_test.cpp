// Ops that return tensors and scalars, and that take lists and dtypes.
#include <numeric>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

class Returns : public testing::Test {
 protected:
  using Shape = std::vector<int64_t>;
  using Values = std::vector<float>;

  static Values values_of(const Output& output) {
    const Shape shape = output.shape();
    const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    return {output.data<float>(), output.data<float>() + count};
  }

  template <class... Args>
  Results call(const char* op, const Args&... args) const {
    return plugin.op(op).returning()(args...);
  }

  template <class... Args>
  std::string refusal(const char* op, const Args&... args) const {
    const Error error = error_of([&] { call(op, args...); });
    EXPECT_EQ(error.code(), ARCHLOAD_INVALID_ARGUMENT) << error.what();
    return error.what();
  }

  const Plugin plugin = open("returning_ops", rooted(std::string(kTestRoot) + "_returning"));
  Values data{1, -2, 3, -4, 5, -6};
  const TensorView x{data.data(), cpu(), {3, 2}};
};

TEST_F(Returns, AnOutputThatIsLeftOutIsAllocated) {
  const Output squares = call("product", x, x)[0];
  EXPECT_EQ(squares.shape(), (Shape{3, 2}));
  EXPECT_EQ(values_of(squares), (Values{1, 4, 9, 16, 25, 36}));
  EXPECT_EQ(values_of(call("negate", std::nullopt, squares)[0])[5], -36);
  const Results sums = call("pair_sums", x);
  EXPECT_EQ(sums[0].shape(), (Shape{3, 1}));
  EXPECT_FALSE(sums.has(1));
}

TEST_F(Returns, AnOutputThatIsPassedIsCheckedBeforeAnythingIsWritten) {
  Values out(6, 7);
  EXPECT_MENTIONS(refusal("product", x, x, 1, TensorView(out.data(), cpu(), {6})),
                  "returning_ops.product: 'out' must be float32[3, 2], not float32[6]");
  EXPECT_MENTIONS(error_of([&] { plugin.op("product")(x, x); }).what(), "'out' is missing");
  EXPECT_EQ(out, Values(6, 7));
  EXPECT_FALSE(call("product", x, x, 2, TensorView(out.data(), cpu(), {3, 2})).has(0));
  EXPECT_EQ(out[2], 18);
  plugin.op("negate")(TensorView(out.data(), cpu(), {6}), x);  // only by default like x
  EXPECT_EQ(out[2], -3);
}

TEST_F(Returns, SizesAreWorkedOutAsInPython) {
  const TensorView one(data.data(), cpu(), {1});
  EXPECT_EQ(call("arithmetic", one, 7, 2)[0].shape(), (Shape{12, 10, 13, 2, 3}));
  EXPECT_EQ(call("arithmetic", one, -7, 2)[0].shape(), (Shape{5, 10, 6, 1, 3}));
  EXPECT_EQ(call("arithmetic", one, 7, -2)[0].shape(), (Shape{5, 8, 6, 2, 3}));
  EXPECT_MENTIONS(refusal("arithmetic", one, 1, 0), "divided by 0", "'out'");
  EXPECT_MENTIONS(refusal("arithmetic", one, INT64_MAX, 1), "overflows");
  EXPECT_MENTIONS(refusal("arithmetic", one, -99, 1), "'9 + a / b' gives the negative size -90");
  EXPECT_MENTIONS(refusal("pair_sums", TensorView(data.data(), cpu(), {})),
                  "'x' has shape [], with no axis -1");
  EXPECT_MENTIONS(refusal("full", x, Shape(13, 1)), "more than 12 dimensions");
  EXPECT_MENTIONS(refusal("full", x, Shape(3, int64_t{1} << 30)), "too many elements");
}

TEST_F(Returns, ASizeMayDependOnTheData) {
  const Output places = call("positives", x)[0];
  EXPECT_EQ(places.shape(), (Shape{3, 1}));
  EXPECT_EQ(places.data<int64_t>()[2], 4);
  EXPECT_EQ(call("positives", TensorView(&data[1], cpu(), {1}))[0].shape(), (Shape{0, 1}));

  Shape given(3);
  plugin.op("positives")(x, 1, TensorView(given.data(), cpu(), {3, 1}));
  EXPECT_EQ(given, (Shape{0, 2, 4}));
  EXPECT_MENTIONS(refusal("positives", x, 1, TensorView(given.data(), cpu(), {2, 1})),
                  "'places' must be int64[3, 1], not int64[2, 1]");
  EXPECT_MENTIONS(error_of([&] { call("positives", x, 0); }).what(), "without allocating 'places'");
  EXPECT_MENTIONS(error_of([&] { call("positives", x, 2); }).what(), "has already");
}

TEST_F(Returns, TheAllocatorsFailureReachesTheCaller) {
  const Allocator throwing = [](Device, uint64_t) -> std::shared_ptr<void> {
    throw std::length_error("full");
  };
  EXPECT_THROW(plugin.op("positives").returning(throwing)(x), std::length_error);
  const Error error = error_of(
      [&] { plugin.op("product").returning([](Device, uint64_t) { return nullptr; })(x, x); });
  EXPECT_EQ(error.code(), ARCHLOAD_OUT_OF_MEMORY);
  EXPECT_MENTIONS(error.what(), "could not allocate 'out', float32[3, 2] on cpu");
}

TEST_F(Returns, Scalars) {
  EXPECT_EQ(call("count", x).scalar<int64_t>(), 6);
  EXPECT_TRUE(call("is_matrix", x).scalar<bool>());
  const Results both = call("first", x);
  EXPECT_EQ(both.scalar<double>(), 1);
  EXPECT_EQ(values_of(both[0]), (Values{-2, 3, -4, 5, -6}));
  EXPECT_THROW(both.scalar<int64_t>(), Error);
}

TEST_F(Returns, ListsAndDtypes) {
  EXPECT_EQ(call("full", x)[0].shape(), (Shape{2, 3}));
  EXPECT_EQ(call("full", x, Shape{}, 2.5, kFloat64)[0].data<double>()[0], 2.5);
  EXPECT_MENTIONS(refusal("full", x, Shape{1}, 0, kInt8),
                  "'out' must be float32 or float64, not int8");
  EXPECT_MENTIONS(refusal("full", x, std::vector{1.5}), "'shape' must be int[], not float[]");

  const std::vector halves{TensorView(data.data(), cpu(), {3}), TensorView(&data[3], cpu(), {3})};
  plugin.op("scale_each")(halves, Shape{2, -1});
  EXPECT_EQ(data, (Values{2, -4, 6, 4, -5, 6}));
  EXPECT_EQ(call("stack", halves)[0].shape(), (Shape{2, 3}));
  const int64_t length = 2;
  const archload_tensor offset{data.data(), cpu(), 1, kFloat32, &length, nullptr, sizeof(float)};
  EXPECT_EQ(values_of(call("stack", std::vector{offset, offset})[0]), (Values{-4, 6, -4, 6}));
  EXPECT_MENTIONS(error_of([&] { plugin.op("stack").on(cpu()).returning()(Shape{}); }).what(),
                  "'parts' has no item 0");
}

TEST_F(Returns, AWrongItemIsNamedBeforeAnythingIsWritten) {
  const Values before = data;
  const std::vector factors{2.0, 2.0};
  EXPECT_MENTIONS(
      refusal("scale_each", std::vector{x, TensorView(before.data(), cpu(), {6})}, factors),
      "'tensors[1]' is read-only");
  EXPECT_MENTIONS(
      refusal("scale_each", std::vector{x, TensorView(data.data(), cuda(), {6})}, factors),
      "'tensors[1]' is on cuda:0");
  EXPECT_EQ(data, before);
}

TEST_F(Returns, WhatAnOpCannotTakeIsNamed) {
  EXPECT_MENTIONS(refusal("pair_sums", x, true), "at most 1 arguments by position");
  EXPECT_MENTIONS(refusal("points", x), "'xyz' must have shape [any, 3], not [3, 2]");
  const TensorView on_amd(data.data(), Device{10, 0}, {3, 2});
  EXPECT_MENTIONS(refusal("product", on_amd, x), "returning_ops.product", "AMD GPU under ROCm");
  EXPECT_MENTIONS(refusal("product", x, on_amd), "'b' is on an AMD GPU");
  const Error error = error_of([&] { call("kernel_only", x); });
  EXPECT_EQ(error.code(), ARCHLOAD_UNUSABLE);
  EXPECT_MENTIONS(error.what(), "returning_ops.kernel_only: has GPU code only");
}

}  // namespace
}  // namespace archload::test
