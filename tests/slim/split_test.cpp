// `archload split`, its filler and its packs.
#include "fixture.hpp"
#include "fuzz/mutations.hpp"
#include "fuzz/rewrite_properties.hpp"

namespace archload::test {
namespace {

const std::string kMetadata =
    "Metadata-Version: 2.4\nName: Demo\nVersion: 1.0\nLicense: Mine,\n        all mine\n"
    "Requires-Dist: numpy\n\nThe description.\n";

// The build's own stand-in may be for another processor, or need a sanitizer that the program
// lacks.
Environment machine_with(const std::string& gpus, Environment more = {},
                         const Toolchain& toolchain = {}) {
  static const TempDir folders;
  const std::string folder = make_folder(folders / fs::path(toolchain.compiler).filename());
  if (fs::is_empty(folder)) {
    run({toolchain.compiler, "-shared", "-fPIC", "-o", folder + "/libnvidia-ml.so.1",
         std::string(ARCHLOAD_TEST_SOURCE_DIR) + "/tests/support/stand_in_nvml.c"});
  }
  more.insert({{"STAND_IN_GPUS", gpus}, {"LD_LIBRARY_PATH", folder}});
  return more;
}

class Split : public Slim {
 protected:
  std::string wheel_of(ZipEntries entries) const {
    entries.try_emplace("demo-1.0.dist-info/METADATA", kMetadata);
    entries["demo-1.0.dist-info/WHEEL"] = "Wheel-Version: 1.0\n";
    entries["demo-1.0.dist-info/licenses/LICENSE"] = "Mine";
    return wheel(entries);
  }

  std::string built(const Registering& library) const {
    return read_file(library.build(in / "a.so"));
  }

  static Registering usual() {
    return {{unit({"sass 80", "sass 86", "sass 90", "sass 90a", "ptx 90"}, 40'000),
             unit({"sass 80", "sass 100a"}, 40'000)}};
  }

  void split(const std::string& path, Arguments more = {}) {
    wheels = out / ("wheels" + std::to_string(++copies));
    more.insert(more.begin(), {"split", path, "--output", wheels});
    last = run_archload(more);
    EXPECT_EQ(last.status, 0) << last.all();
  }

  // "" is the host wheel.
  std::string wheel_for(const std::string& pack) const {
    return wheels + "/demo" + (pack.empty() ? "" : "_" + pack) + kWheelName.substr(4);
  }

  // The host wheel, and those.
  std::string install(Arguments packs) {
    std::string site = out / ("site" + std::to_string(++copies));
    packs.emplace_back();
    for (const std::string& pack : packs) {
      for (const auto& [name, content] : read_zip(wheel_for(pack)))
        write_file(site + "/" + name, content);
    }
    return site;
  }

  const Arguments all{"sm80", "sm86", "sm90", "sm100", "other"};
  std::string wheels;
};

TEST_F(Split, EachGpuGetsWhatItWouldHavePicked) {
  const std::string path = wheel_of({{"demo/a.so", built(usual())}, {"demo/__init__.py", "pass"}});
  const std::string original = read_file(path);
  split(path);
  EXPECT_EQ(contents_of(wheels).size(), 6U);
  EXPECT_TRUE(read_file(path) == original);
  EXPECT_LT(fs::file_size(wheel_for("")), 20'000U);
  const std::string library = install(all) + "/demo/a.so";
  EXPECT_LT(fs::file_size(library), 40'000U);
  for (const auto& [gpus, marks] :
       Environment{{"8.0", "sass 80,|sass 80,|"},
                   {"8.9", "sass 86,|sass 80,|"},
                   {"9.0,9.0", "sass 90a,||"},
                   {"10.0", "ptx 90,|sass 100a,|"},
                   {"10.3", "ptx 90,|sass 100a,|"},  // a pack may hold more than is needed
                   {"21.0", "sass 90,ptx 90,||"},
                   {"7.5", "||"},
                   {"9.0,8.6,8.0", "sass 80,sass 86,sass 90a,|sass 80,|"},
                   {"", "||"}}) {
    const Loaded loaded = load({library}, machine_with(gpus));
    EXPECT_EQ(loaded.marks(), marks) << gpus;
    EXPECT_EQ(loaded.messages, "") << gpus;
  }
  EXPECT_TRUE(load({library}, machine_with("9.0")).containers[0] == unit({"sass 90a"}, 40'000));
  EXPECT_MENTIONS(load({library}, machine_with("9.0", {{"CUDA_FORCE_PTX_JIT", "1"}})).marks(),
                  "ptx 90");
}

TEST_F(Split, WithoutNvmlEveryImageIsRegistered) {
  split(wheel_of({{"demo/a.so", built(usual())}}));
  build_library(out / "driver/libcuda.so.1");
  write_file(out / "driver/libnvidia-ml.so.1", "");  // hides a real one
  const Environment environment{{"LD_LIBRARY_PATH", out / "driver"}};
  const Loaded loaded = load({install(all) + "/demo/a.so"}, environment);
  EXPECT_EQ(loaded.marks(), "sass 80,sass 86,sass 90a,ptx 90,sass 90,|sass 80,sass 100a,|");
  EXPECT_EQ(loaded.messages, "");
  EXPECT_MENTIONS(load({install({}) + "/demo/a.so"}, environment).messages,
                  "none of its GPU code is installed", "'Demo-sm90==1.0'");
}

TEST_F(Split, WorksWithEveryLinkerAndOnArm) {
  for (const Toolchain& toolchain : toolchains()) {
    SCOPED_TRACE(toolchain.name);
    const std::string both = unit({"sass 80", "sass 90"}, 100'000);
    split(wheel_of(
        {{"a.so", built({.containers = {both}, .units = {both}, .toolchain = toolchain})}}));
    const Environment machine = machine_with("9.0", {}, toolchain);
    const std::string one = unit({"sass 90"}, 100'000);
    EXPECT_TRUE(load({install({"sm90"}) + "/a.so"}, machine, toolchain).containers ==
                std::vector({one, one}));
  }
}

TEST_F(Split, AGpuWithoutItsCodeIsToldTheCommandOnce) {
  const std::string library = built(usual());
  split(wheel_of({{"demo/a.so", library}, {"demo/b.so", library}}), {"--optional"});
  const std::string site = install({"sm80"});
  EXPECT_FALSE(exists(site + "/demo/archload.packs/b.so.sm80"));  // it shares those of its twin
  const Arguments both{site + "/demo/a.so", site + "/demo/b.so"};
  const Loaded loaded = load(both, machine_with("9.0"));
  EXPECT_EQ(loaded.messages,
            "Demo: its code for this machine's sm90 GPU is not installed. Run: pip install "
            "'Demo-sm90==1.0'\n");
  EXPECT_EQ(loaded.marks(), "sass 80,|sass 80,|sass 80,|sass 80,|");  // all that there is
  EXPECT_EQ(load({install({}) + "/demo/a.so"}, machine_with("9.0")).containers,
            std::vector(2, container({})));
  EXPECT_MENTIONS(load(both, machine_with("8.0,12.0")).messages, "sm120",
                  "install 'Demo-other==1.0'");
  EXPECT_EQ(load(both, machine_with("8.0")).messages, "");
  EXPECT_EQ(load(both, machine_with("8.0")).marks(), "sass 80,|sass 80,|sass 80,|sass 80,|");
  EXPECT_EQ(load(both, machine_with("")).messages, "");
}

TEST_F(Split, EveryCopyIsFilledHoweverItIsOpened) {
  split(wheel_of({{"demo/a.so", built({{unit({"sass 80", "sass 90"})}})}}));
  const std::string first = install({"sm90"}) + "/demo/a.so";
  const std::string second = fs::relative(install({"sm90"}) + "/demo/a.so");
  // One that was closed stays as it is, and so does not register again.
  EXPECT_EQ(load({first, second, first}, machine_with("9.0")).marks(), "sass 90,|sass 90,|");
}

TEST_F(Split, ADamagedPackOrAnotherBuildsIsRefusedWithTheCause) {
  Registering other = usual();
  other.more_source = "int later = 1;";
  const std::string name = "demo/archload.packs/a.so.sm90";
  split(wheel_of({{"demo/a.so", built(other)}}));
  const std::string of_other = read_zip(wheel_for("sm90")).at(name);
  split(wheel_of({{"demo/a.so", built(usual())}}));
  const std::string site = install(all);
  const std::string good = read_file(site + "/" + name);
  const auto with_byte = [&](size_t at, char value) {
    return std::string(good).replace(at, 1, 1, value);
  };
  for (const auto& [cause, content] :
       Environment{{"is from another build", of_other},
                   {"is for another GPU", read_file(site + "/demo/archload.packs/a.so.sm80")},
                   {"is cut short", good.substr(0, good.size() - 32)},
                   {"checksum is wrong", with_byte(20'000, static_cast<char>(~good[20'000]))},
                   {"another version of the format", with_byte(8, 2)},
                   {"is not a pack", std::string(good.size(), '\0')}}) {
    write_file(site + "/" + name, content);
    const Loaded loaded = load({site + "/demo/a.so"}, machine_with("9.0"));
    EXPECT_MENTIONS(loaded.messages, name, cause, "pip install --force-reinstall 'Demo-sm90==1.0'");
    EXPECT_OMITS(loaded.marks(), "sass 90a");
    EXPECT_MENTIONS(run_archload({"check", site, "--gpu", "H100"}).out, cause,
                    "--force-reinstall 'Demo-sm90==1.0'");
    EXPECT_MENTIONS(Audited(site).problem("bad-pack"), "error", name, cause);
  }
}

TEST_F(Split, CheckGivesTheCommandToo) {
  const std::string for_others = built({{unit({"sass 80"}, 500'000)}});
  split(wheel_of(
      {{"demo/a.so", built({{unit({"sass 80", "sass 90"})}})}, {"demo/b.so", for_others}}));
  const std::string lacking = install({"sm80"});
  const Result result = run_archload({"check", lacking, "--gpu", "H100"});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.out, "cannot run", "pip install 'Demo-sm90==1.0'");
  EXPECT_MENTIONS(run_archload({"inspect", lacking + "/demo/a.so"}).out, "'Demo-sm90==1.0'");
  const auto verdict = [](const std::string& site, const std::string& gpu) {
    const auto json =
        nlohmann::json::parse(run_archload({"check", site, "--gpu", gpu, "--json"}).out);
    return json["packages"].size() == 1 ? json["packages"][0].value("verdict", "") : json.dump();
  };
  EXPECT_EQ(verdict(lacking, "sm86"), "runs");
  EXPECT_EQ(verdict(install({"sm90"}), "sm90"), "partly");  // as b.so never had code for it
  remove_all(lacking + "/demo/archload.packs/a.so.filler");
  EXPECT_EQ(verdict(lacking, "sm75"), "cannot run");
  EXPECT_MENTIONS(run_archload({"check", lacking, "--gpu", "sm86"}).out, "a.so.filler");
}

TEST_F(Split, AuditJudgesTheSetAsItDidTheOriginal) {
  Registering library = usual();
  library.units = {unit({"sass 80", "ptx 80"})};
  const std::string path = wheel_of({{"demo/a.so", built(library)}});
  const Audited original(path, {"--kernels"});
  split(path);
  Arguments others{"--kernels"};
  for (const std::string& pack : all) others.push_back(wheel_for(pack));
  const Audited whole(wheel_for(""), others);
  EXPECT_EQ(whole.problems(), original.problems());
  for (const char* key : {"gpus", "images", "kernels"}) {
    EXPECT_EQ(whole.json["files"][0].at(key), original.json["files"][0].at(key)) << key;
  }

  const Audited part(wheel_for(""),
                     {wheel_for("sm80"), "--require", "sm80,sm90", "--allow-partial"});
  EXPECT_EQ(part.status, 1);
  EXPECT_MENTIONS(part.problem("missing-pack"), "error", "Demo-sm90");
  EXPECT_MENTIONS(part.problem("requirement-not-met"), "sm90");
  EXPECT_OMITS(part.problem("requirement-not-met"), "sm80");
  EXPECT_MENTIONS(Audited(wheel_for("sm90")).error(), "Name its host wheel");
}

TEST_F(Split, APluginIsChosenAsBefore) {
  const auto plugin = [&](const Images& images) {
    return read_file(FakePlugin{.containers = {images}}.build(in / "demo.so"));
  };
  split(wheel_of({{"root/sm100/demo.so", plugin({"sass 100"})},
                  {"root/generic/demo.so", plugin({"sass 80"})}}));
  const std::string root = install({"sm80", "sm100"}) + "/root";
  for (const auto& [gpu, folder] : Environment{{"sm86", "generic"}, {"sm100", "sm100"}}) {
    const Result result = run_archload({"load", "demo", "--root", root, "--gpu", gpu});
    EXPECT_EQ(result.status, 0) << result.all();
    EXPECT_MENTIONS(result.out, folder + "/demo.so");
  }
  EXPECT_OMITS(run_archload({"list", "--root", root}).out, "packs");
}

TEST_F(Split, MutatedPacks) { expect_properties_hold("pack", check_pack, sample_pack()); }

TEST_F(Split, TheHostWheelRequiresTheOthersOrOffersThem) {
  const std::string path = wheel_of({{"demo-1.0.data/platlib/demo/a.so", built(usual())}});
  const std::string metadata = "demo-1.0.dist-info/METADATA";
  split(path);
  EXPECT_MENTIONS(read_zip(wheel_for(""))[metadata], "numpy\nRequires-Dist: Demo-sm80==1.0\n",
                  "Requires-Dist: Demo-other==1.0\n\nThe description.\n");
  ZipEntries entries = read_zip(wheel_for("sm90"));
  EXPECT_EQ(entries["demo_sm90-1.0.dist-info/METADATA"],
            "Metadata-Version: 2.4\nName: Demo-sm90\nVersion: 1.0\n"
            "Summary: The code of Demo for sm90 GPUs\nLicense: Mine,\n        all mine\n");
  EXPECT_EQ(entries["demo_sm90-1.0.dist-info/licenses/LICENSE"], "Mine");
  EXPECT_MENTIONS(entries["demo_sm90-1.0.dist-info/RECORD"],
                  "demo_sm90-1.0.data/platlib/demo/archload.packs/a.so.sm90,sha256=");
  const auto first = contents_of(wheels);
  split(path);
  EXPECT_TRUE(contents_of(wheels) == first);

  split(path, {"--optional", "--json"});
  const std::string text = read_zip(wheel_for(""))[metadata];
  EXPECT_MENTIONS(text, "Provides-Extra: sm89\nRequires-Dist: Demo-sm86==1.0; extra == \"sm89\"\n",
                  "Requires-Dist: Demo-other==1.0; extra == \"all-gpus\"\n");
  EXPECT_OMITS(text, "==1.0\n");
  EXPECT_EQ(nlohmann::json::parse(last.out)["gpus"]["sm89"]["bytes"],
            fs::file_size(wheel_for("")) + fs::file_size(wheel_for("sm86")));
}

TEST_F(Split, WhatCannotBeMovedStaysAndIsNamed) {
  const std::string both = unit({"sass 80", "sass 90"}, 200'000);
  const std::string unfamiliar = unit({"sass 80", "lto 90"});
  const ZipEntries entries{{"demo/a.so", built({.containers = {both, both, unfamiliar},
                                                .more_source = "const long* p = code0;"})},
                           {"demo/spared.so", built(usual())},
                           {"demo/w.dll", Dll{both}.bytes()}};
  split(wheel_of(entries), {"--exclude", "spared.so"});
  EXPECT_MENTIONS(last.out, "stay in the host wheel: demo/a.so", "is for Windows: demo/w.dll");
  const std::string site = install({"sm90"});
  EXPECT_EQ(load({site + "/demo/a.so"}, machine_with("9.0")).marks(),
            "sass 80,sass 90,|sass 90,|sass 80,lto 90,|");
  EXPECT_TRUE(read_file(site + "/demo/spared.so") == entries.at("demo/spared.so"));
  EXPECT_MENTIONS(slim(site, "sm90", {"--dry-run"}).out, "has its device code in packs: demo/a.so");
}

TEST_F(Split, ARefusalOrAFailureWritesNothing) {
  const auto refusal = [&](const std::string& path, const std::string& folder) {
    const Result result = run_archload({"split", path, "-o", folder});
    EXPECT_NE(result.status, 0);
    return result.err;
  };
  const std::string library = built(usual());
  EXPECT_MENTIONS(refusal(in / "a.so", out / "new"), "is not a wheel");
  EXPECT_MENTIONS(refusal(wheel_of({}), out / "new"), "no library with CUDA device code");
  EXPECT_MENTIONS(refusal(wheel_of({{"a.so", library.substr(0, 3000)}}), out / "new"), "truncated");
  EXPECT_MENTIONS(refusal(wheel_of({{"a.so", library},
                                    {"demo-1.0.dist-info/METADATA", "Name: a'; b\nVersion: 1\n"}}),
                          out / "new"),
                  "the Name in its METADATA");
  const std::string path = wheel_of({{"a.so", library}});
  EXPECT_MENTIONS(refusal(path, in.path()), "holds the input");
  EXPECT_MENTIONS(run({"/bin/sh", "-c", "ulimit -f 100; exec \"$@\"", "sh", kCommand, "split", path,
                       "-o", out / "new"})
                      .err,
                  "File too large");
  EXPECT_TRUE(fs::is_empty(out.path()));

  write_file(out / "demo_sm90" + kWheelName.substr(4), "precious");
  EXPECT_MENTIONS(refusal(path, out.path()), "demo_sm90-1.0", "exists already");
  EXPECT_EQ(contents_of(out.path()).size(), 1U);
  split(path);
  EXPECT_MENTIONS(refusal(wheel_for(""), out / "new"), "is split already");
}

}  // namespace
}  // namespace archload::test
