#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "fixture.hpp"

namespace archload::test {
namespace {

TEST_F(Slim, KeepsExactlyTheImagesThatTheGpusCouldUse) {
  const std::string path = library_of(
      in / "ops.so", unit({"sass 75", "sass 80", "sass 86", "sass 90", "sass 90a", "sass 100f",
                           "sass 100a", "sass 103", "ptx 80", "ptx 90a", "ptx 120"}));
  const std::string original = read_file(path);
  for (const auto& [gpus, kept] :
       Environment{{"sm90", "sass 90,sass 90a,ptx 80,ptx 90a,"},
                   {"8.9", "sass 80,sass 86,ptx 80,"},
                   {"sm87", "sass 80,sass 86,ptx 80,"},  // which some drivers run there
                   {"sm_103", "sass 100f,sass 103,ptx 80,"},
                   {"7.5;12.1+PTX", "sass 75,ptx 80,ptx 120,"}}) {
    const std::string copy = slimmed(path, gpus);
    EXPECT_EQ(marks_in(copy), kept) << gpus;
    EXPECT_EQ(fs::file_size(copy), original.size());
  }
  EXPECT_EQ(read_file(path), original);
}

TEST_F(Slim, AnEmptiedContainerStillCountsAgainstTheFile) {
  library_of(in / "part.so", unit({"sass 80", "sass 90"}) + unit({"sass 80"}));
  library_of(in / "none.so", unit({"sass 80"}));
  const Audited audited(slimmed(in.path(), "sm90", {"--allow-empty", "none.so"}));
  EXPECT_EQ(audited.json["files"][0]["gpus"]["sm90"], "none");
  EXPECT_EQ(audited.json["files"][1]["gpus"]["sm90"], "partial");
  EXPECT_MENTIONS(last.out, "There was no code for sm90 in none.so");
}

TEST_F(Slim, NoLibraryLosesAllItsCodeUnasked) {
  library_of(in / "main.so", unit({"sass 90"}));
  library_of(in / "helper.so", unit({"sass 75", "ptx 75"}));
  const auto before = contents_of(in.path());
  for (const std::string& where : {std::string("--in-place"), "--output=" + out / "new"}) {
    const Result result = slim(in.path(), "sm120", {where, "--allow-empty", "helper.so"});
    EXPECT_EQ(result.status, 1);
    EXPECT_MENTIONS(result.err, "no code for sm120 in main.so", "--exclude", "--allow-empty");
  }
  EXPECT_EQ(contents_of(in.path()), before);
  EXPECT_EQ(marks_in(slimmed(in.path(), "sm120", {"--exclude", "main.so"}) + "/main.so"),
            "sass 90,");
  ASSERT_EQ(slim(in.path(), "sm120", {"--in-place", "--allow-empty", "main.so"}).status, 0);
  EXPECT_EQ(marks_in(in / "main.so"), "");
  EXPECT_EQ(slim(in.path(), "sm120", {"--in-place"}).status, 0);  // nothing more is lost
}

TEST_F(Slim, TakesRelocatableUnitsAndResourcesButNoOtherData) {
  const std::string both = unit({"sass 80", "sass 90"});
  const std::string path = library_of(in / "ops.so", both,
                                      {{"__nv_relfatbin", both},
                                       {".cask_resource", "12345678" + both + "tail"},
                                       {".ldata1", both}});
  const std::string copy = slimmed(path, "sm90");
  const std::string marks = marks_in(copy);
  EXPECT_EQ(marks.size(), std::string("sass 80,").size() * 5) << marks;
  EXPECT_MENTIONS(read_file(copy), both, "12345678", "tail");
  EXPECT_EQ(marks_in(slimmed(write_file(in / "ops.dll", Dll{both, both, both}.bytes()), "sm80")),
            "sass 80,sass 80,sass 80,");
}

TEST_F(Slim, LeavesWholeWhatItDoesNotUnderstand) {
  const std::string both = unit({"sass 80", "sass 90"});
  EXPECT_EQ(marks_in(slimmed(library_of(in / "a.so", unit({"sass 80", "lto 90"}) + both), "sm90")),
            "sass 80,lto 90,sass 90,");
  EXPECT_MENTIONS(last.out, "unfamiliar entries in 1 of 2 containers");

  for (const auto& [path, why] :
       Environment{{library_of(in / "b.so", both + "something else entirely"), "unfamiliar form"},
                   {write_file(in / "c.dll", Dll{.containers = both, .is_signed = true}.bytes()),
                    "is signed"}}) {
    EXPECT_EQ(read_file(slimmed(path, "sm90")), read_file(path));
    EXPECT_MENTIONS(last.out, why);
  }
}

TEST_F(Slim, AFatbinShrinksAndCubinsForOtherGpusGo) {
  const ZipEntries entries{{"demo/k.fatbin", unit({"sass 80", "sass 90"}, 5000)},
                           {"demo/sm80/k.cubin", cubin_of_code(80, "code")},
                           {"demo/sm90/k.cubin", cubin_of_code(90, "code")},
                           {"demo/empty.cubin", ""}};
  for (const auto& [name, content] : entries) write_file(in / "site/" + name, content);
  const std::string one = unit({"sass 90"}, 5000);
  EXPECT_EQ(read_file(slimmed(in / "site/demo/k.fatbin", "sm90")), one);
  const std::string copy = slimmed(in / "site", "sm90");
  EXPECT_MENTIONS(last.out, "dropped  1 cubin", "demo/empty.cubin");
  EXPECT_EQ(read_file(copy + "/demo/k.fatbin"), one);
  EXPECT_TRUE(fs::is_empty(copy + "/demo/sm80"));
  EXPECT_TRUE(exists(copy + "/demo/sm90/k.cubin"));
  ZipEntries in_wheel = read_zip(slimmed(wheel(entries), "sm90") + "/" + kWheelName);
  EXPECT_EQ(in_wheel["demo/k.fatbin"], one);
  EXPECT_OMITS(in_wheel["demo-1.0.dist-info/RECORD"], "sm80");
  EXPECT_TRUE(in_wheel.contains("demo/sm90/k.cubin") && !in_wheel.contains("demo/sm80/k.cubin"));

  EXPECT_MENTIONS(slim(in / "site", "sm120", {"--in-place"}).err, "demo/k.fatbin, demo/*",
                  "--allow-empty");
  EXPECT_MENTIONS(
      slim(in / "site/demo/sm80/k.cubin", "sm90", {"--in-place", "--allow-empty", "*"}).err,
      "nothing would be left");
  EXPECT_TRUE(exists(in / "site/demo/sm80/k.cubin"));
}

TEST_F(Slim, AConcatenatedEntryStaysOrGoesAsOne) {
  const std::string wanted = concatenated({marked("sass 80"), marked("sass 90")});
  const std::string unwanted = concatenated({marked("sass 100"), marked("sass 120")});
  const std::string copy = slimmed(library_of(in / "a.so", container({unwanted, wanted})), "sm90");
  EXPECT_MENTIONS(read_file(copy), container({wanted}) + std::string(unwanted.size(), '\0'));
}

TEST_F(Slim, WritesHolesAndSaysTheSizes) {
  const std::string path = large_library("ops.so");
  const auto dry = nlohmann::json::parse(slim(path, "sm90", {"--dry-run", "--json"}).out);
  EXPECT_TRUE(dry["output"].is_null());
  EXPECT_EQ(contents_of(in.path()).size(), 1U);
  struct stat status{};
  ASSERT_EQ(stat(slimmed(path, "sm90").c_str(), &status), 0);
  EXPECT_LT(status.st_blocks * 512, 1'200'000);
  EXPECT_NEAR(dry["bytes_after"].get<double>(), static_cast<double>(status.st_blocks * 512),
              30'000);
  EXPECT_MENTIONS(last.out, "For sm90: 3.2 MB -> 1.1 MB");
  EXPECT_EQ(last.err, "");

  // As pip writes it.
  const std::string installed = write_file(in / "installed.so", read_file(out / "copy1"));
  EXPECT_MENTIONS(slim(installed, "sm90", {"--in-place"}).out, "3.2 MB -> 1.1 MB");
}

TEST_F(Slim, InPlaceSparesHardLinksAndKeepsTheRecordRight) {
  const std::string path = large_library("demo/ops.so");
  fs::create_hard_link(path, out / "cached.so");
  chmod(path.c_str(), 0750);
  const std::string original = read_file(path);
  const std::string elsewhere = library_of(out / "store.so", unit({"sass 80", "sass 90"}));
  make_link(elsewhere, in / "demo/linked.so");
  write_file(in / "demo-1.dist-info/RECORD",
             "demo/ops.so,sha256=old,1\r\n\"a,b.py\",sha256=x,2\r\n");
  const Result result = slim(in.path(), "sm90", {"--in-place"});
  EXPECT_EQ(marks_in(path), "sass 90,");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0750));
  EXPECT_EQ(read_file(out / "cached.so"), original);
  EXPECT_EQ(marks_in(elsewhere), "sass 80,sass 90,");
  EXPECT_MENTIONS(result.out, "not followed: demo/linked.so");
  const std::string record = read_file(in / "demo-1.dist-info/RECORD");
  EXPECT_MENTIONS(record, "," + std::to_string(original.size()) + "\n\"a,b.py\",sha256=x,2\n");
  EXPECT_OMITS(record, "sha256=old");
  EXPECT_EQ(contents_of(in.path()).size(), 5U);

  EXPECT_MENTIONS(slim(in / "demo/linked.so", "sm90", {"--in-place"}).err, "is a link to");
  EXPECT_MENTIONS(slim(path, "sm120", {"--in-place"}).err, "no code for sm120 in ops.so");
  EXPECT_MENTIONS(slim(path, "sm90,sm120", {"--in-place"}).err, "no code for sm120", "be undone");
  EXPECT_EQ(marks_in(path), "sass 90,");
}

TEST_F(Slim, DropsOnlyTheVariantFoldersThatAreNeverChosen) {
  const std::string every = unit({"sass 80", "sass 90", "sass 100"});
  for (const std::string package : {"plain", "with_python", "reached", "linked", "spared"}) {
    library_of(in / (package + "/sm90/ops.so"), every);
    library_of(in / (package + "/sm100/ops.so"), every);
  }
  write_file(in / "with_python/sm90/__init__.py", "");
  build_library(in / "reached/thin.so", "", {"-Wl,-rpath,$ORIGIN/sm90"});
  make_link("sm90/ops.so", in / "linked/ops.so");
  library_of(in / "plain/sm80/ops.so", unit({"sass 80"}));
  library_of(in / "plain/sm75/ops.so", unit({"ptx 75"}));
  library_of(in / "alone/sm90/ops.so", unit({"sass 90"}));
  library_of(in / "versions/sm90/libk.so.1", every);
  library_of(in / "versions/sm100/libk.so.2", every);
  write_file(in / "headers/sm90/gemm.hpp", "text");

  const std::string copy =
      slimmed(in.path(), "sm100", {"--exclude", "spared/sm90", "--allow-empty", "alone"});
  EXPECT_FALSE(exists(copy + "/plain/sm90"));
  EXPECT_FALSE(exists(copy + "/plain/sm80"));
  for (const std::string kept : {"with_python", "reached", "linked"}) {
    EXPECT_EQ(marks_in(copy + "/" + kept + "/sm90/ops.so"), "sass 100,") << kept;
  }
  EXPECT_EQ(marks_in(copy + "/spared/sm90/ops.so"), "sass 80,sass 90,sass 100,");
  EXPECT_EQ(marks_in(copy + "/plain/sm75/ops.so"), "ptx 75,");  // a rescue
  EXPECT_TRUE(exists(copy + "/alone/sm90/ops.so"));
  EXPECT_TRUE(exists(copy + "/versions/sm90/libk.so.1"));
  EXPECT_EQ(read_file(copy + "/headers/sm90/gemm.hpp"), "text");
  EXPECT_EQ(fs::read_symlink(copy + "/linked/ops.so"), "sm90/ops.so");
  // 9.0 gets sm100/ when precise math is demanded.
  EXPECT_EQ(marks_in(slimmed(in / "plain", "sm90") + "/sm100/ops.so"), "sass 90,");

  ASSERT_EQ(
      slim(in.path(), "sm100", {"--in-place", "--exclude", "spared/sm90/", "--allow-empty", "*"})
          .status,
      0);
  EXPECT_EQ(contents_of(in.path()), contents_of(copy));
}

TEST_F(Slim, ASlimmedPluginLoads) {
  FakePlugin{.containers = {{"sass 80", "sass 90"}}}.build(in / "sm100/demo.so");
  const std::string root = slimmed(in.path(), "sm90");
  EXPECT_EQ(run_archload({"load", "demo", "--root", root, "--gpu", "sm90"}).status, 0);
  EXPECT_MENTIONS(run_archload({"explain", "demo", "--root", root, "--gpu", "sm80"}).out,
                  "no-image");
}

TEST_F(Slim, RefusesToWriteOverAnythingOrToGuess) {
  const std::string path = library_of(in / "ops.so", unit({"sass 80", "sass 90"}));
  make_link(in.path(), out / "alias");
  write_file(out / "taken.so", "precious");
  const auto before = contents_of(in.path());
  EXPECT_MENTIONS(slim(path, "sm90", {}).err, "--output, --in-place or --dry-run");
  EXPECT_MENTIONS(slim(path, "sm90", {"-o", out / "alias"}).err, "is the input itself");
  EXPECT_MENTIONS(slim(in.path(), "sm90", {"-o", out / "alias/a/b"}).err, "inside the input");
  for (const char* detour : {"new/../alias/a", "new/deeper/../../alias/new/a"}) {
    EXPECT_MENTIONS(slim(in.path(), "sm90", {"-o", out / detour}).err, "inside the input");
  }
  EXPECT_MENTIONS(slim(path, "sm90", {"-o", out / "new/../taken.so"}).err, "exists already");
  EXPECT_MENTIONS(slim(path, "sm90", {"-o", out / "taken.so"}).err, "exists already");
  EXPECT_MENTIONS(slim(in.path(), "sm90", {"-o", out.path()}).err, "exists already");
  EXPECT_MENTIONS(slim(path, "radeon", {"--in-place"}).err, "'radeon'");
  EXPECT_MENTIONS(slim(path, "cpu", {"--in-place"}).err, "GPUs only");
  EXPECT_MENTIONS(slim(path, ",", {"--in-place"}).err, "names no GPU");
  EXPECT_MENTIONS(slim(path, "sm90", {"--in-place", "--exclude", "opz*"}).err,
                  "matches no library");
  EXPECT_MENTIONS(slim(in / "absent", "sm90", {"--in-place"}).err, "does not exist");
  EXPECT_EQ(contents_of(in.path()), before);
  EXPECT_EQ(read_file(out / "taken.so"), "precious");
}

TEST_F(Slim, ADamagedLibraryStopsItBeforeAnyChange) {
  const std::string sound = library_of(in / "a.so", unit({"sass 80", "sass 90"}));
  write_file(in / "b.so", read_file(sound).substr(0, 3000));
  write_file(in / "libdev.so", "INPUT(a.so)\n");
  const auto before = contents_of(in.path());
  const Result result = slim(in.path(), "sm90", {"--in-place"});
  EXPECT_EQ(result.status, 1);
  EXPECT_MENTIONS(result.err, "b.so is truncated", "--exclude");
  EXPECT_MENTIONS(slim(in / "libdev.so", "sm90", {"--in-place"}).err, "is text");
  EXPECT_EQ(contents_of(in.path()), before);
  EXPECT_EQ(slim(in.path(), "sm90", {"--in-place", "--exclude", "b.so"}).status, 0);
  EXPECT_EQ(marks_in(sound), "sass 90,");
}

TEST_F(Slim, AWheelGetsARecordThatIsRight) {
  const std::string library = read_file(library_of(out / "ops.so", unit({"sass 90", "sass 100"})));
  const std::string path = write_zip(in / "demo-1.0-py3-none-linux_x86_64.whl",
                                     {{"demo/a,\"b\".txt", "abc"},
                                      {"demo/sm90/ops.so", library},
                                      {"demo/sm100/ops.so", library},
                                      {"demo-1.0.dist-info/RECORD", ""},
                                      {"demo-1.0.dist-info/RECORD.jws", "signature"}},
                                     {{"demo/sm100/ops.so", 0100755}});
  const std::string result = slimmed(path, "sm100") + "/demo-1.0-py3-none-linux_x86_64.whl";
  EXPECT_MENTIONS(last.out, "dropped  demo/sm90/ops.so", "RECORD was wrong", "RECORD.jws signed");
  ZipEntries entries = read_zip(result);
  EXPECT_EQ(entries.size(), 3U);
  const std::string unpacked = write_file(out / "unpacked.so", entries["demo/sm100/ops.so"]);
  EXPECT_EQ(marks_in(unpacked), "sass 100,");
  EXPECT_MENTIONS(entries["demo-1.0.dist-info/RECORD"], "demo-1.0.dist-info/RECORD,,\n",
                  "\"demo/a,\"\"b\"\".txt\",sha256=ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0,3\n",
                  "," + std::to_string(library.size()) + "\n");
  EXPECT_OMITS(entries["demo-1.0.dist-info/RECORD"], "sm90");
  EXPECT_EQ(read_file(slimmed(path, "sm100") + "/demo-1.0-py3-none-linux_x86_64.whl"),
            read_file(result));
  slimmed(result, "sm100");
  EXPECT_OMITS(last.out, "RECORD");
}

TEST_F(Slim, ControlCharactersInNamesStayInTheRecord) {
  const std::string result =
      slimmed(wheel({{"demo/a\x01.txt", "abc"}, {"demo/b\n,c.txt", "abc"}}), "sm90") + "/" +
      kWheelName;
  EXPECT_MENTIONS(read_zip(result)["demo-1.0.dist-info/RECORD"], "demo/a\x01.txt,sha256=ungW",
                  "\"demo/b\n,c.txt\",sha256=ungW");
  slimmed(result, "sm90");
  EXPECT_OMITS(last.out, "RECORD");
}

TEST_F(Slim, AWheelThatIsNowMostlyZerosIsStillRead) {
  const std::string large =
      container({entry("sass 80", cubin({}, 1 << 20) + std::string(70 << 20, 0))});
  const std::string path = wheel({{"demo/ops.dll", Dll{unit({"sass 90"}) + large}.bytes()}});
  const std::string result = slimmed(path, "sm90") + "/" + kWheelName;
  EXPECT_MENTIONS(last.out, "Zeros stay in place of images, where a file is for Windows");
  EXPECT_LT(fs::file_size(result), 100'000U);
  EXPECT_EQ(Audited(result).json["files"][0]["gpus"]["sm90"], "partial");
  slimmed(result, "sm90");
}

TEST_F(Slim, AWheelsRewrittenEntriesKeepTheirModes) {
  const std::string library = read_file(library_of(out / "ops.so", unit({"sass 90", "sass 100"})));
  const std::string name = "demo-1.0-py3-none-linux_x86_64.whl";
  const std::string record = "demo-1.0.dist-info/RECORD";
  const std::map<std::string, uint32_t> modes{
      {"demo/a.so", 0100755}, {"demo/b.so", 0100644}, {record, 0100664}};
  const std::string path =
      write_zip(in / name, {{"demo/a.so", library}, {"demo/b.so", library}, {record, ""}}, modes);
  zip_t* zip = zip_open((slimmed(path, "sm100") + "/" + name).c_str(), ZIP_RDONLY, nullptr);
  ASSERT_NE(zip, nullptr);
  for (const auto& [entry, mode] : modes) {
    const auto index = static_cast<zip_uint64_t>(zip_name_locate(zip, entry.c_str(), 0));
    uint32_t attributes = 0;
    zip_file_get_external_attributes(zip, index, 0, nullptr, &attributes);
    EXPECT_EQ(attributes >> 16, mode) << entry;
  }
  zip_discard(zip);
}

TEST_F(Slim, ADamagedWheelIsNamed) {
  const auto refusal = [&](const std::string& path) {
    return slim(path, "sm90", {"-o", out.path()}).err;
  };
  EXPECT_MENTIONS(refusal(wheel({{"../up.so", ""}})), "../up.so leads outside");
  EXPECT_MENTIONS(refusal(write_zip(in / "a.whl", {{"a.py", ""}})), "RECORD, and it has 0");
  const std::string path = wheel({{"a/data.bin", cubin({}, 5000)}});
  std::string bytes = read_file(path);
  EXPECT_MENTIONS(refusal(write_file(path, bytes.substr(0, 900))), "cannot be slimmed",
                  "cut short");
  bytes[2000] ^= 1;
  EXPECT_MENTIONS(refusal(write_file(path, bytes)), "'a/data.bin' cannot be unpacked");
  EXPECT_TRUE(fs::is_empty(out.path()));
}

TEST_F(Slim, OutOfRoomItChangesNothing) {
  library_of(in / "a_small.so", unit({"sass 80", "sass 90"}));
  const std::string packed = wheel({{"demo/ops.so", read_file(large_library("large.so"))}});
  const auto before = contents_of(in.path());
  for (const std::string& path : {in.path(), packed}) {
    for (const std::string& where : {std::string("--in-place"), "--output=" + out / "new"}) {
      const Result result = run({"/bin/sh", "-c", "ulimit -f 1000; exec \"$@\"", "sh", kCommand,
                                 "slim", path, "--gpu", "sm90", where});
      EXPECT_EQ(result.status, 1);
      EXPECT_MENTIONS(result.err, "cannot write", "File too large");
      EXPECT_EQ(contents_of(in.path()), before);
      EXPECT_TRUE(fs::is_empty(out.path()));
    }
  }
}

TEST_F(Slim, KilledItLeavesTheInputWholeAndTheNextRunTidiesUp) {
  const std::string library = read_file(large_library("ops.so"));
  remove_all(in / "ops.so");
  ZipEntries entries;
  for (int index = 0; index < 8; ++index) entries[std::to_string(index) + "/ops.so"] = library;
  const std::string path = wheel(entries);
  const std::string original = read_file(path);
  const auto names_in_folder = [&] { return std::distance(fs::directory_iterator(in.path()), {}); };
  const auto end_by = [&](int signal) {
    Result result;
    // On a busy machine the run can be over before the signal is sent.
    for (int attempt = 0; attempt < 5; ++attempt) {
      write_file(path, original);
      Process process({kCommand, "slim", path, "--gpu", "sm90", "--in-place"});
      for (int waits = 0; waits < 5000 && names_in_folder() == 1; ++waits) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      kill(process.pid(), signal);
      result = process.wait();
      if (result.status != 0) break;
    }
    EXPECT_EQ(result.status, 128 + signal);
    EXPECT_TRUE(read_file(path) == original);
    return result;
  };
  EXPECT_MENTIONS(end_by(SIGTERM).err, "interrupted, and nothing was changed");
  EXPECT_EQ(names_in_folder(), 1);
  end_by(SIGKILL);
  EXPECT_EQ(names_in_folder(), 2);
  EXPECT_EQ(slim(path, "sm90", {"--in-place"}).status, 0);
  EXPECT_EQ(names_in_folder(), 1);
}

}  // namespace
}  // namespace archload::test
