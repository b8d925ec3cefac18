#include <gtest/gtest.h>

#include <archload/floats.hpp>
#include <cmath>

namespace archload {
namespace {

template <class Narrow>
double value_of(unsigned bits) {
  Narrow number;
  number.bits = static_cast<decltype(number.bits)>(bits);
  return static_cast<double>(number);
}

// Every finite value, and the points between each two neighbours.
template <class Narrow>
void expect_nearest_even(unsigned largest_bits, double largest, double least) {
  ASSERT_EQ(value_of<Narrow>(largest_bits), largest);
  ASSERT_EQ(value_of<Narrow>(1), least);
  for (unsigned bits = 0; bits < largest_bits; ++bits) {
    const double low = value_of<Narrow>(bits);
    const double middle = (low + value_of<Narrow>(bits + 1)) / 2;
    ASSERT_EQ(Narrow(low).bits, bits);
    ASSERT_EQ(static_cast<double>(Narrow(-low)), -low);
    ASSERT_EQ(Narrow(std::nextafter(middle, 0)).bits, bits);
    ASSERT_EQ(Narrow(middle).bits, bits + bits % 2);
    ASSERT_EQ(Narrow(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isnan(static_cast<double>(Narrow(NAN))));
}

TEST(NarrowFloats, RoundToNearestEven) {
  expect_nearest_even<Float16>(0x7bff, 65504, std::ldexp(1, -24));
  expect_nearest_even<BFloat16>(0x7f7f, std::ldexp(255, 120), std::ldexp(1, -133));
  expect_nearest_even<Float8E4M3>(0x7e, 448, std::ldexp(1, -9));
  expect_nearest_even<Float8E5M2>(0x7b, 57344, std::ldexp(1, -16));
}

TEST(NarrowFloats, Overflow) {
  EXPECT_EQ(static_cast<double>(Float16(65519.0)), 65504);
  EXPECT_EQ(static_cast<double>(Float16(-65520.0)), -INFINITY);
  EXPECT_EQ(static_cast<double>(BFloat16(1e300)), INFINITY);
  EXPECT_EQ(static_cast<double>(Float8E4M3(464.0)), 448);
  EXPECT_TRUE(std::isnan(static_cast<double>(Float8E4M3(465.0))));
}

}  // namespace
}  // namespace archload
