// Files that get shorter, the driver's pick, and compression.
#include "fixture.hpp"
#include "fuzz/mutations.hpp"
#include "fuzz/rewrite_properties.hpp"
#include "rewrite/refill.hpp"
#include "slim/library.hpp"

namespace archload::test {
namespace {

constexpr size_t kLarge = 300'000;

std::string three() { return unit({"sass 80", "sass 90", "sass 120"}, kLarge); }

class Shorten : public Slim {};

TEST_F(Shorten, TheFileLosesWhatWasTakenOutAndStillRuns) {
  for (const Toolchain& toolchain : toolchains()) {
    SCOPED_TRACE(toolchain.name);
    const std::string path =
        Registering{.containers = {three(), unit({"sass 80"}, kLarge), three()},
                    .units = {three()},
                    .toolchain = toolchain}
            .build(in / toolchain.name + ".so");
    const std::string copy = slimmed(path, "sm90,sm120");
    EXPECT_OMITS(last.out, "Zeros");
    const size_t slack = toolchain.name == "arm" ? 140'000 : 10'000;
    EXPECT_LT(fs::file_size(copy), fs::file_size(path) - 4 * kLarge + slack);
    const std::string two = unit({"sass 90", "sass 120"}, kLarge);
    EXPECT_TRUE(load({copy}, {}, toolchain).containers ==
                std::vector({two, container({}), two, two}));
    EXPECT_EQ(Audited(copy).json["files"][0]["gpus"]["sm90"], "partial");

    const std::string again = slimmed(copy, "sm90");
    EXPECT_LT(fs::file_size(again), fs::file_size(copy) - 3 * kLarge + slack);
    EXPECT_EQ(load({again}, {}, toolchain).marks(), "sass 90,||sass 90,|sass 90,|");
    EXPECT_TRUE(read_file(slimmed(again, "sm90")) == read_file(again));
  }
}

TEST_F(Shorten, ALibraryThatKeptItsZerosIsShortenedLater) {
  const std::string one = unit({"sass 90"}, kLarge);
  const std::string padded = one + std::string(2 * kLarge, '\0');  // as the first release left it
  const std::string path = Registering{{padded, padded}}.build(in / "a.so");
  const std::string copy = slimmed(path, "sm90");
  EXPECT_LT(fs::file_size(copy), fs::file_size(path) - 4 * kLarge + 10'000);
  EXPECT_TRUE(load({copy}).containers == std::vector({one, one}));
}

TEST_F(Shorten, AContainerThatMoreThanItsWrapperLeadsToKeepsItsAddress) {
  const std::string finish =
      "__attribute__((destructor)) static void end(void) {"
      " struct wrapper it = {0, 0, WAY}; print(&it); }";
  for (const Toolchain& toolchain : {toolchains().front(), toolchains().back()}) {
    for (const std::string way : {"#define WAY code1\n", "const long* WAY = code1;\n",
                                  "__asm__(\".globl WAY; .type WAY, %object; .set WAY, code1\");"
                                  "extern const long WAY[];\n"}) {
      SCOPED_TRACE(toolchain.name + " " + way);
      const std::string path = Registering{.containers = {three(), three(), three()},
                                           .more_source = way + finish,
                                           .toolchain = toolchain}
                                   .build(in / "a.so");
      const std::string copy = slimmed(path, "sm90");
      EXPECT_MENTIONS(last.out, "Zeros stay in place of images", "cannot be moved: a.so");
      EXPECT_LT(fs::file_size(copy), fs::file_size(path) - kLarge);
      EXPECT_EQ(load({copy}, {}, toolchain).marks(), "sass 90,|sass 90,|sass 90,|sass 90,|");
    }
  }
}

TEST_F(Shorten, AContainerThatIsPointedIntoStaysWhole) {
  const std::string path = Registering{.containers = {three(), three()},
                                       .more_source = "const long* inside = code0 + 9;"}
                               .build(in / "a.so");
  EXPECT_EQ(load({slimmed(path, "sm90")}).marks(), "sass 80,sass 90,sass 120,|sass 90,|");
}

TEST_F(Shorten, ResourcesCloseUpWhereATableLeadsToEach) {
  const std::string padding(8, '\0');
  const std::string resources =
      three() + padding + "not code" + unit({"sass 80"}, kLarge) + three();
  const size_t text = three().size() + padding.size();
  const auto built_with = [&](const std::string& table) {
    return Registering{.containers = {unit({"sass 90"})},
                       .more_source =
                           "__asm__(\".pushsection .cask_resource, \\\"a\\\"; .balign 8; .hidden "
                           "all; all: .incbin \\\"" +
                           write_file(out / "resources", resources) + "\\\"; .popsection\");" +
                           "extern const char all[] __attribute__((visibility(\"hidden\")));" +
                           "const char* volatile table[] = {" + table + R"(};
        __attribute__((destructor)) static void end(void) {
          for (int i = 0; i < 4; ++i) if (i != 1) print(&(struct wrapper){0, 0, table[i]});
          fprintf(stderr, "%.*s %d", table[2] - table[1], table[1], table[4] - table[3] < 400000);
        })"}
        .build(in / "a.so");
  };
  const auto at = [](size_t offset) { return "all + " + std::to_string(offset) + ","; };
  const std::string table = at(0) + at(text) + at(text + 8) +
                            at(resources.size() - three().size()) + at(resources.size());
  const std::string path = built_with(table);
  const std::string copy = slimmed(path, "sm90");
  EXPECT_LT(fs::file_size(copy), fs::file_size(path) - 5 * kLarge + 10'000);
  const Loaded loaded = load({copy});
  EXPECT_EQ(loaded.marks(), "sass 90,|sass 90,||sass 90,|");
  EXPECT_EQ(loaded.messages, "not code 1");

  const std::string pointed_into = built_with(table + at(40));
  EXPECT_EQ(fs::file_size(slimmed(pointed_into, "sm90")), fs::file_size(pointed_into));
}

TEST_F(Shorten, BestKeepsWhatTheDriverWouldPick) {
  const std::string path =
      library_of(in / "a.so", unit({"sass 80", "sass 86", "sass 90", "sass 90a", "sass 100f",
                                    "sass 100a", "sass 103", "ptx 75", "ptx 80", "ptx 90a"}));
  for (const auto& [gpus, kept] :
       Environment{{"sm90", "sass 90a,"},
                   {"sm89", "sass 86,"},
                   {"sm80,sm100", "sass 80,sass 100a,"},
                   {"sm103", "sass 100f,sass 103,"},     // one is newer, the other more exact
                   {"sm87", "sass 80,sass 86,ptx 80,"},  // not every driver runs that SASS there
                   {"sm120", "ptx 80,"}}) {
    EXPECT_EQ(marks_in(slimmed(path, gpus, {"--best"})), kept) << gpus;
  }
  // A driver before 12.4 cannot read the better one.
  const std::string better = entry("sass 86 zstd", cubin({}));
  const std::string both = container({marked("sass 80"), better});
  EXPECT_MENTIONS(read_file(slimmed(library_of(in / "b.so", both), "sm86", {"--best"})), both);
}

TEST_F(Shorten, ImagesAreCompressedOnlyWhereTheDriverIsNewEnoughAnyway) {
  const std::string code = cubin({"kernel"}, 2000) + std::string(kLarge, 'x');
  const std::string content = container({entry("sass 90", code), entry("sass 90a lz4", code)});
  const auto built_for = [&](const std::string& runtime) {
    return Registering{.containers = {content}, .flags = needing(out, {runtime})}.build(in /
                                                                                        "a.so");
  };
  const std::string for_12 = built_for("libcudart.so.12");
  EXPECT_TRUE(read_file(slimmed(for_12, "sm90")) == read_file(for_12));

  const std::string for_13 = built_for("libcudart.so.13");
  const std::string copy = slimmed(for_13, "sm90");
  EXPECT_LT(fs::file_size(copy), fs::file_size(for_13) - kLarge + 10'000);
  const std::string bytes = read_file(copy);
  const host::MemoryBytes file(bytes);
  host::Unpacker unpacker(file);
  const std::vector<host::Image> images = host::read_any_library(file).code.containers.at(0).images;
  ASSERT_EQ(images.size(), 2U);
  for (const host::Image& image : images) {
    EXPECT_TRUE(image.zstd);
    EXPECT_TRUE(unpacker.content_of(image).starts_with(code));
  }
}

TEST_F(Shorten, TheCheckNoticesAWrongResult) {
  const std::string original = read_file(Registering{{three(), three()}}.build(in / "a.so"));
  const host::MemoryBytes bytes(original);
  const host::slim::LibrarySlimmer slimmer(bytes, {{9, 0}}, {});
  const host::rewrite::Collage good = slimmer.result(bytes).file;
  ASSERT_LT(good.size(), original.size());
  slimmer.check(good);
  const host::rewrite::Layout layout(good);
  const host::ElfFile& elf = *layout.elf;
  for (const uint64_t offset :
       {layout.slots[1].wrapper->copies[0], layout.slots[1].container.end() - 9,
        elf.section(".eh_frame")->sh_offset + 20, elf.section(".gnu.hash")->sh_offset + 17,
        elf.section(".dynamic")->sh_offset + 40,
        elf.header().e_phoff + 3 * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_offset) + 1}) {
    host::rewrite::Collage bad = good;
    const char changed = static_cast<char>(good.read<char>(offset) ^ 0x10);
    bad.overwrite(offset, host::rewrite::Collage(std::string(1, changed)));
    EXPECT_ANY_THROW(slimmer.check(bad)) << offset;
  }
  EXPECT_THROW(host::slim::LibrarySlimmer(bytes, {{8, 0}}, {}).check(good),
               host::rewrite::FailedCheck);
}

TEST_F(Shorten, MutatedLibraries) {
  const std::string code = cubin({"k"});
  const std::string containers =
      container({entry("sass 80 lz4", code), entry("sass 90a zstd", code), entry("ptx 80", "k")}) +
      container({concatenated({entry("sass 80", code), entry("sass 100f", code)})});
  const std::string elf =
      read_file(Registering{.containers = {unit({"sass 80"}, 9000), containers},
                            .units = {unit({"sass 90", "ptx 90"})},
                            .flags = {"-s", "-Wl,-z,noseparate-code,-z,norelro"}}
                    .build(in / "a.so"));
  for (const std::string& seed : {containers, Dll{containers}.bytes(), elf}) {
    expect_properties_hold("slim", check_slim, "\x08" + seed, 500);
  }
}

}  // namespace
}  // namespace archload::test
