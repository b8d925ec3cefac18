// Slimming what is installed: hard links, and the installers' lists of files.
#include "fixture.hpp"

namespace archload::test {
namespace {

class Installed : public Slim {
 protected:
  static std::string sha256_of(const std::string& path) {
    return run({"/usr/bin/sha256sum", path}).out.substr(0, 64);
  }

  // As a RECORD has it.
  static std::string digest_of(const std::string& path) {
    const char* const script =
        "sha256sum \"$0\" | cut -c-64 | tr a-f A-F | basenc --base16 -d | basenc --base64url";
    return "sha256=" + run({"/bin/sh", "-c", script, path}).out.substr(0, 43) + "," +
           std::to_string(fs::file_size(path));
  }
};

TEST_F(Installed, HardLinksStayLinksAndCountOnce) {
  const std::string path = large_library("lib/libk.so");
  make_folder(in / "pkgs");
  fs::create_hard_link(path, in / "lib/libk.so.1");
  fs::create_hard_link(path, in / "pkgs/libk.so");
  fs::create_hard_link(write_file(in / "a.txt", "text"), in / "b.txt");
  const std::string copy = slimmed(in.path(), "sm90");
  EXPECT_MENTIONS(last.out, "For sm90: 3.2 MB -> 1.1 MB");
  EXPECT_EQ(fs::hard_link_count(copy + "/lib/libk.so.1"), 3U);
  EXPECT_TRUE(fs::equivalent(copy + "/a.txt", copy + "/b.txt"));

  EXPECT_MENTIONS(slim(in.path(), "sm90", {"--in-place", "--exclude", "pkgs"}).out,
                  "For sm90: 3.2 MB -> 3.2 MB");
  const Result result = slim(in.path(), "sm90", {"--in-place"});
  EXPECT_MENTIONS(result.out, "For sm90: 3.2 MB -> 1.1 MB");
  EXPECT_OMITS(result.out, "Hard links from outside");
  EXPECT_EQ(fs::hard_link_count(path), 3U);
  EXPECT_EQ(marks_in(in / "pkgs/libk.so"), "sass 90,");

  fs::create_hard_link(large_library("cached.so"), out / "cached.so");
  EXPECT_MENTIONS(slim(in.path(), "sm90", {"--in-place"}).out, "Hard links from outside");
}

TEST_F(Installed, ARecordIsBroughtUpToDateWhereverItLies) {
  const std::string site = "env/lib/python3.12/site-packages/";
  for (const std::string input :
       {"env", "env/lib/libk.so", "env/lib/python3.12/site-packages/demo"}) {
    const std::string data = large_library("env/lib/libk.so");
    const std::string own = large_library(site + "demo/ops.so");
    const auto rows = [&] {
      return "../../libk.so," + digest_of(data) + "\n\"odd\nname\",,\n./demo/ops.so," +
             digest_of(own) + "\n";
    };
    const std::string before = rows();
    const std::string record = write_file(in / site + "demo-1.dist-info/RECORD", before);
    slimmed(in / input, "sm90");
    EXPECT_EQ(read_file(record), before);
    ASSERT_EQ(slim(in / input, "sm90", {"--in-place"}).status, 0);
    EXPECT_NE(rows(), before);
    EXPECT_EQ(read_file(record), rows()) << input;
  }
}

TEST_F(Installed, TheNextRunMendsTheRecordThatAKilledOneLeft) {
  const std::string path = large_library("demo/ops.so");
  const std::string stale = "demo/ops.so," + digest_of(path) + "\n";
  ASSERT_EQ(slim(in.path(), "sm90", {"--in-place"}).status, 0);
  const std::string record = write_file(in / "demo-1.dist-info/RECORD", stale);
  EXPECT_MENTIONS(slim(in.path(), "sm90", {"--in-place"}).out, "had a stale hash");
  EXPECT_EQ(read_file(record), "demo/ops.so," + digest_of(path) + "\n");
  EXPECT_OMITS(slim(in.path(), "sm90", {"--in-place"}).out, "stale");
}

TEST_F(Installed, CondasChecksumsFollow) {
  const std::string path = large_library("lib/sm100/libk.so");
  library_of(in / "lib/sm90/libk.so", unit({"sass 90"}));
  fs::create_hard_link(path, make_folder(in / "pkgs/k-1/lib") + "/libk.so");
  const auto item = [&](const std::string& name) {
    return nlohmann::json{{"_path", name},
                          {"sha256", sha256_of(path)},
                          {"sha256_in_prefix", sha256_of(path)},
                          {"size_in_bytes", fs::file_size(path)}};
  };
  nlohmann::json meta{{"name", "k"}, {"files", {"lib/sm100/libk.so", "lib/sm90/libk.so"}}};
  meta["paths_data"]["paths"] = {item("lib/sm100/libk.so"), item("lib/sm90/libk.so")};
  write_file(in / "conda-meta/k-1.json", meta.dump());
  nlohmann::json cached;
  cached["paths"].push_back(item("lib/libk.so"));
  write_file(in / "pkgs/k-1/info/paths.json", cached.dump());

  ASSERT_EQ(slim(in.path(), "sm120", {"--in-place"}).status, 0);
  ASSERT_EQ(marks_in(path), "sass 120,");
  meta["files"].erase(1);
  meta["paths_data"]["paths"] = nlohmann::json::array({item("lib/sm100/libk.so")});
  cached["paths"][0] = item("lib/libk.so");
  EXPECT_EQ(nlohmann::json::parse(read_file(in / "conda-meta/k-1.json")), meta);
  EXPECT_EQ(nlohmann::json::parse(read_file(in / "pkgs/k-1/info/paths.json")), cached);
}

}  // namespace
}  // namespace archload::test
