// The fuzzers' properties on seeded mutations, and the readers' limits.
#include "fuzz/mutations.hpp"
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
