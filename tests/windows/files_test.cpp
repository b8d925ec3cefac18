// Paths as people type them on Windows, and the commands that read and write files.
#include <algorithm>
#include <boost/nowide/convert.hpp>
#include <filesystem>
#include <fstream>

#include "audit/audited.hpp"
#include "audit/packed.hpp"
#include "host/helpers.hpp"

namespace archload::test {
namespace {

class WindowsFiles : public testing::Test {
 protected:
  static std::string images_of(const std::string& path) {
    std::string list;
    const auto facts = nlohmann::json::parse(run_archload({"inspect", "--json", path}).out);
    for (const auto& image : facts.at("images")) list += image.value("arch", "") + " ";
    return list;
  }

  std::string build_wheel(ZipEntries entries = {}) const {
    build_default_variants(dir / "built");
    std::string record = "demo-1.dist-info/RECORD,,\n";
    for (const std::string variant : {"sm90", "sm100"}) {
      entries["demo/" + variant + "/demo.dll"] = read_file(dir / "built/" + variant + "/demo.dll");
      record += "demo/" + variant + "/demo.dll,,\n";
    }
    entries["demo-1.dist-info/RECORD"] = record;
    return write_zip(dir / "demo-1-py3-none-win_amd64.whl", entries);
  }

  TempDir dir;
};

TEST_F(WindowsFiles, EitherSlashAnyCaseAndQuotes) {
  const std::string path = FakePlugin{.id = "9"}.build(dir / "Root/SM100/Demo.DLL");
  const std::string root = dir / "Root";
  for (const std::string& typed : {as_on_linux(root), root + "\\", root + "/./x/..",
                                   "\"" + root + "\"", "\\\\?\\" + root, "C:\\absent;" + root}) {
    const ScopedVariable variable("archload_path", typed);
    EXPECT_EQ(listing(dir, open("demo").explain("sm120")), Names{"Root/SM100/Demo.DLL arch ok"})
        << typed;
    EXPECT_EQ(open("demo").explain("sm120").chosen()->path, path) << typed;
  }
  const Plugin plugin = open("demo", rooted(dir / "ROOT", rooted(dir / "root")));
  EXPECT_EQ(plugin.explain("sm120").candidates().size(), 1U);
  EXPECT_EQ(plugin.explain("sm120").chosen()->variant, "sm100");
  EXPECT_EQ(call_for_int(plugin, cpu()), 9);
  EXPECT_MENTIONS(run_archload({"list", "--root", root, "--gpu", "sm120"}).out, "demo", path);
  EXPECT_EQ(Audited(root).gets("sm120"), "SM100/Demo.DLL");
  const ScopedVariable variant("ARCHLOAD_VARIANT", "\"SM100\\\"");
  EXPECT_MENTIONS(open("demo", rooted(root)).explain("sm90").text(), "sm100 is forced");
  EXPECT_MENTIONS(error_of([] { open("a\\demo"); }).what(), "slash");
}

TEST_F(WindowsFiles, SourceHasAVerdictOfItsOwn) {
  write_file(dir / "demo.cpp", "");
  const Error error = error_of([&] { open("demo", rooted(dir.path())).load(cpu()); });
  EXPECT_EQ(listing(dir, *error.report()), Names{"demo.cpp source no-source-builds"});
  EXPECT_MENTIONS(first_line(error.what()), "does not build on Windows", "archload_add_plugin");
  EXPECT_MENTIONS(run_archload({"cache", "list"}).err, "no build cache");
}

TEST_F(WindowsFiles, CommonOpsIsFoundBesideTheHostAndVerifies) {
  EXPECT_MENTIONS(run_archload({"list"}).out, "common_ops",
                  "lib\\archload\\generic\\common_ops.dll");
  const Result result = run_archload({"verify", "common_ops", "--op", "rmsnorm"});
  EXPECT_EQ(result.status, 0) << result.all();
  EXPECT_MENTIONS(result.out, "rmsnorm", "reference");
}

TEST_F(WindowsFiles, NewWritesAProject) {
  EXPECT_EQ(run_archload({"new", "fresh"}, {{}, dir.path()}).status, 0);
  EXPECT_MENTIONS(read_file(dir / "fresh/CMakeLists.txt"), "archload_add_plugin(fresh");
  EXPECT_MENTIONS(run_archload({"new", "con"}, {{}, dir.path()}).err, "names a device");
}

TEST_F(WindowsFiles, AWheelIsAuditedAndNothingOfItLandsOutside) {
  const std::string wheel = build_wheel({{"C:/escape.dll", ""},
                                         {"\\escape.dll", ""},
                                         {"a\\..\\..\\escape.dll", ""},
                                         {"a.txt:stream.dll", ""}});
  const Audited audit(dir / "*.whl", {"--require", "sm90,sm120"},
                      {{"TMP", make_folder(dir / "tmp")}});
  EXPECT_EQ(audit.gets("sm90"), "demo/sm90/demo.dll");
  EXPECT_EQ(audit.gets("sm120"), "demo/sm100/demo.dll");
  EXPECT_EQ(std::ranges::count(audit.problem("unsafe-entry"), '\n'), 4) << audit.problems();
  EXPECT_TRUE(is_empty_folder(dir / "tmp"));
  EXPECT_EQ(Audited(wheel, {"--exclude", "DEMO\\sm[0-9]0"}).json.at("files").size(), 1U);
}

TEST_F(WindowsFiles, AWheelIsSlimmedInPlace) {
  const std::string wheel = build_wheel();
  const Result result = run_archload({"slim", wheel, "--gpu", "sm120", "--in-place"});
  ASSERT_EQ(result.status, 0) << result.all();
  const ZipEntries entries = read_zip(wheel);
  EXPECT_FALSE(entries.contains("demo/sm90/demo.dll"));
  EXPECT_MENTIONS(entries.at("demo-1.dist-info/RECORD"), "demo/sm100/demo.dll,sha256=");
  EXPECT_EQ(images_of(write_file(dir / "slim.dll", entries.at("demo/sm100/demo.dll"))), "120 ");
}

TEST_F(WindowsFiles, ASlimmedFolderLoadsAndALoadedOneIsLeftWhole) {
  build_default_variants(dir / "in");
  const Result copied = run_archload(
      {"slim", as_on_linux(dir / "in"), "--gpu", "sm100,sm120", "-o", make_folder(dir / "out")});
  ASSERT_EQ(copied.status, 0) << copied.all();
  EXPECT_EQ(images_of(dir / "out/sm100/demo.dll"), "100 120 ");
  EXPECT_EQ(call_for_int(open("demo", rooted(dir / "out")), cpu()), 100);

  const Result in_use = run_archload({"slim", dir / "out", "--gpu", "sm120", "--in-place"});
  EXPECT_MENTIONS(in_use.err, dir / "out/sm100/demo.dll while a program has it loaded");
  EXPECT_EQ(images_of(dir / "out/sm100/demo.dll"), "100 120 ");

  EXPECT_MENTIONS(run_archload({"slim", dir / "in", "--gpu", "sm120", "-o", dir / "IN/new"}).err,
                  "inside the input");
  EXPECT_MENTIONS(run_archload({"slim", dir / "in", "--gpu", "sm120", "-o", "Q:\\out"}).err,
                  "Q:\\, which is no drive");
  {
    const std::ifstream held(std::filesystem::path(boost::nowide::widen(dir / "in/sm90/demo.dll")));
    EXPECT_MENTIONS(run_archload({"slim", dir / "in", "--gpu", "sm120", "--in-place"}).err,
                    "loaded or open");
    EXPECT_MENTIONS(images_of(dir / "in/sm100/demo.dll"), "75 ");
  }
  const std::string record =
      write_file(dir / "in/demo-1.dist-info/RECORD", "SM100/Demo.dll,,\nSM90/demo.dll,,\n");
  EXPECT_EQ(run_archload({"slim", dir / "in", "--gpu", "sm120", "--in-place"}).status, 0);
  EXPECT_MENTIONS(read_file(record), "SM100/Demo.dll,sha256=");
  EXPECT_OMITS(read_file(record), "SM90");
  EXPECT_EQ(images_of(dir / "in/sm100/demo.dll"), "120 ");
  EXPECT_FALSE(exists(dir / "in/sm90"));
}

}  // namespace
}  // namespace archload::test
