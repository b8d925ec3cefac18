// The fuzzers' properties on seeded mutations, and the readers' limits.
#include <cstring>
#include <random>

#include "fuzz/properties.hpp"
#include "host/helpers.hpp"

namespace archload::test {
namespace {

std::string sound_plugin() {
  const TempDir dir;
  return read_file(FakePlugin{
      .containers = {},
      .ops = {"f(Tensor! out, Tensor? in=None, int n=-3, float e=1e-6, str s='a,b', bool b=True)",
              "g()"},
      .extra_source =
          device_code_source({{"sass 90a", "ptx 80"}, {"sass 100f zstd"}}, {"sass 75"}) +
          "int puts(); void* use = puts;",
      .flags = {"-s", "-Wl,-z,noseparate-code,-z,norelro,-rpath,$ORIGIN"}}
                       .build(dir / "demo.so"));
}

void mutate(std::string& input, std::mt19937_64& random) {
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

void expect_properties_hold(const char* reader, bool (*check)(std::string_view),
                            const std::string& seed) {
  constexpr int kRounds = 3000;
  // The fuzzers start from the same input.
  if (const char* corpus = std::getenv("ARCHLOAD_TEST_SEEDS")) {
    write_file(std::string(corpus) + "/" + reader + "/seed", seed);
  }
  ASSERT_TRUE(check(seed));
  int read = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::mt19937_64 random(round);
    std::string input = seed;
    for (int change = 0; change <= round % 4; ++change) mutate(input, random);
    ASSERT_NO_THROW(read += check(input) ? 1 : 0) << "seed " << round;
  }
  EXPECT_GT(read, 0) << "the mutations never got past the first checks";
  EXPECT_LT(read, kRounds) << "the mutations never hit anything";
}

TEST(Readers, MutatedElfFiles) { expect_properties_hold("elf", check_elf, sound_plugin()); }

TEST(Readers, MutatedImages) {
  expect_properties_hold("images", check_images, images_seed(sound_plugin()));
}

TEST(Readers, MutatedManifests) {
  expect_properties_hold("manifest", check_manifest, manifest_seed(sound_plugin()));
}

TEST(Readers, AManifestAboveTheLimitIsNotRead) {
  const TempDir dir;
  FakePlugin{.extra_source = "ARCHLOAD_IN_MANIFEST static const char large[2 << 20] = {1};"}.build(
      dir / "demo.so");
  EXPECT_MENTIONS(inspect(dir / "demo.so"), "\"manifest\": null", "larger than 1.0 MB");
}

}  // namespace
}  // namespace archload::test
