// Checking a fuzzer's property on seeded mutations of a sound input.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <string_view>

#include "support/files.hpp"

namespace archload::test {

inline void mutate(std::string& input, std::mt19937_64& random) {
  constexpr uint64_t kEdges[] = {0,          1,     0x7f,       0xffff,    0x7fffffff,
                                 0xffffffff, ~0ULL, ~0ULL - 15, 1ULL << 63};
  if (input.size() < 16) return;
  const size_t at = random() % (input.size() - 8);
  const uint64_t edge = kEdges[random() % std::size(kEdges)];
  switch (random() % 8) {
    case 0:
      return input.resize(at);
    case 1:
    case 2:
    case 3:
      std::memcpy(input.data() + at / 4 * 4, &edge, 2U << random() % 3);
      return;
    case 4:
      input[at] = input[random() % input.size()];
      return;
    default:
      input[at] = static_cast<char>(random());
  }
}

inline void expect_properties_hold(const char* reader, bool (*check)(std::string_view),
                                   const std::string& seed, int rounds = 3000) {
  // The fuzzers start from the same input.
  if (const char* corpus = std::getenv("ARCHLOAD_TEST_SEEDS")) {
    write_file(std::string(corpus) + "/" + reader + "/" + std::to_string(seed.size()), seed);
  }
  ASSERT_TRUE(check(seed));
  int read = 0;
  for (int round = 0; round < rounds; ++round) {
    std::mt19937_64 random(round);
    std::string input = seed;
    for (int change = 0; change <= round % 4; ++change) mutate(input, random);
    ASSERT_NO_THROW(read += check(input) ? 1 : 0) << "seed " << round;
  }
  EXPECT_GT(read, 0) << "the mutations never got past the first checks";
  EXPECT_LT(read, rounds) << "the mutations never hit anything";
}

}  // namespace archload::test
