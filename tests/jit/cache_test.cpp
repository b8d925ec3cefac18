// Where the cache is, when it is refused, its bound, and its command.
#include <unistd.h>

#include "jit/fixture.hpp"
#include "support/libraries.hpp"

namespace archload::test {
namespace {

class Cache : public SourceBuild {
 protected:
  Result cache_command(const Arguments& words) const {
    Arguments all{"cache"};
    all.insert(all.end(), words.begin(), words.end());
    return run_archload(all, {environment});
  }

  // Source fails for the cause, and a prebuilt plugin with its op is unaffected.
  void expect_only_builds_fail(const Arguments& launcher, const std::string& cause) {
    Arguments words = launcher;
    for (const std::string& word : command()) words.push_back(word);
    const RunOptions options{.environment = environment, .unprivileged = true};
    const Result build = run(words, options);
    EXPECT_EQ(build.status, 1);
    EXPECT_MENTIONS(build.first_line(), cause, "ARCHLOAD_CACHE");
    const std::string prebuilt =
        FakePlugin{.ops = {"answer(Tensor! out)"}}.build(root + "/generic/demo.so");
    const Result loaded = run(words, options);
    EXPECT_EQ(loaded.status, 0) << loaded.all();
    EXPECT_EQ(loaded.err, "");
    remove_all(prebuilt);
  }
};

// A file system that only the launched command sees.
class MountedCache : public Cache {
 protected:
  Arguments mounted(const std::string& options) const {
    return {"unshare",
            "-rm",
            "sh",
            "-c",
            "mount -t tmpfs -o mode=700," + options + R"( none "$0" && exec "$@")",
            make_folder(cache)};
  }

  void SetUp() override {
    Arguments trial = mounted("rw");
    trial.emplace_back("true");
    if (run(trial).status != 0) GTEST_SKIP() << "needs mount namespaces";
  }
};

TEST_F(MountedCache, Noexec) { expect_only_builds_fail(mounted("noexec"), "noexec"); }

TEST_F(MountedCache, ReadOnly) { expect_only_builds_fail(mounted("ro"), "is read-only"); }

TEST_F(MountedCache, FullDisk) {
  for (const char* options : {"size=4k", "size=32k", "nr_inodes=2"}) {
    expect_only_builds_fail(mounted(options), "the disk is full");
  }
}

TEST_F(Cache, TheCompilerFindsTheDiskFull) {
  write_script(environment["CXX"], "exec '" ARCHLOAD_TEST_CXX_COMPILER "' \"$@\" -MF /dev/full");
  expect_only_builds_fail({}, "the disk is full");
}

TEST_F(Cache, AReadOnlyOrMissingHome) {
  environment["ARCHLOAD_CACHE"] = environment["XDG_CACHE_HOME"] = "";
  environment["HOME"] = make_folder(dir / "home");
  chmod(environment["HOME"].c_str(), 0555);
  expect_only_builds_fail({}, dir / "home, which is read-only");
  environment["HOME"] = "";
  expect_only_builds_fail({}, "no HOME");
}

TEST_F(Cache, AReadOnlyPackageBuildsAndAReadOnlyCacheServes) {
  const RunOptions options{.environment = environment, .unprivileged = true};
  chmod(root.c_str(), 0555);
  EXPECT_EQ(run(command(), options).status, 0);
  chmod(cache.c_str(), 0555);
  EXPECT_EQ(run(command(), options).status, 0);
  EXPECT_EQ(compilations(), 1);
  for (const std::string& folder : {root, cache}) chmod(folder.c_str(), 0755);
}

TEST_F(Cache, ServesWhereTheCompilersAreGoneUntilTheSourceChanges) {
  environment["CPATH"] = dir / "system";
  write_file(dir / "system/compilers.h", "");
  const std::string header = write_file(root + "/version.h", "#define VERSION \"one\"");
  write_file(source, small_plugin("VERSION", "#include <compilers.h>\n#include \"version.h\""));
  ASSERT_EQ(loaded_version(), "one");
  remove_all(dir / "system");
  environment["CXX"] = environment["CPATH"] = "";
  environment["PATH"] = make_folder(dir / "bare");
  EXPECT_EQ(loaded_version(), "one");
  EXPECT_MENTIONS(explain().out, "is built already");
  write_file(header, "#define VERSION \"two\"");
  EXPECT_MENTIONS(load().first_line(), "in the cache from before " + header,
                  "needs a C++ compiler");
  write_file(source, small_plugin("\"three\""));
  EXPECT_MENTIONS(load().first_line(), "in the cache from other sources");
}

TEST_F(Cache, SaysSoWhenThisUserCannotReadIt) {
  write_file(source, small_plugin("\"one\""));
  load();
  chmod(cached(".inputs").at(0).c_str(), 0);
  chmod(cache.c_str(), 0555);
  expect_only_builds_fail({}, "that this user cannot read");
  chmod(cache.c_str(), 0);
  expect_only_builds_fail({}, cache + " is closed to this user");
  chmod(cache.c_str(), 0700);
}

TEST_F(Cache, IsRefusedWhenOthersCanWriteIt) {
  load();
  for (const mode_t mode : {0770, 0707, 01777}) {
    chmod(cache.c_str(), mode);
    expect_only_builds_fail({}, cache + " is writable by other users");
  }
  EXPECT_MENTIONS(run_archload({"doctor"}, {environment}).out, "unusable-cache", "chmod go-w");
}

TEST_F(Cache, IsRefusedWhenAnotherUserOwnsIt) {
  if (chown(make_folder(cache).c_str(), 12345, 12345) != 0) GTEST_SKIP() << "needs root";
  expect_only_builds_fail({}, "owned by another user");
}

TEST_F(Cache, IsPrivateWhateverTheUmask) {
  const mode_t previous = umask(0);
  load();
  umask(previous);
  EXPECT_EQ(std::filesystem::status(cache).permissions(), std::filesystem::perms::owner_all);
  EXPECT_EQ(loaded_version(), "one");
  EXPECT_EQ(compilations(), 1);
}

TEST_F(Cache, FollowsTheVariablesAndIsNotMadeByLooking) {
  environment["HOME"] = dir / "home";
  environment["XDG_CACHE_HOME"] = dir / "xdg/";
  EXPECT_MENTIONS(cache_command({"list"}).out, cache + ": 0 builds");
  EXPECT_EQ(cache_command({"clear"}).status, 0);
  EXPECT_MENTIONS(run_archload({"doctor"}, {environment}).out, "Build cache: " + cache,
                  "c++        " + environment["CXX"] + " (via CXX)");
  EXPECT_FALSE(exists(cache));
  environment["ARCHLOAD_CACHE"] = "";
  EXPECT_MENTIONS(cache_command({"list"}).out, dir / "xdg/archload:");
  environment["XDG_CACHE_HOME"] = "relative";
  EXPECT_MENTIONS(cache_command({"list"}).out, dir / "home/.cache/archload:");
  EXPECT_EQ(cache_command({"prune"}).status, 2);
}

TEST_F(Cache, ListsItsBuildsAndClearsNothingElse) {
  load();
  EXPECT_MENTIONS(cache_command({"list"}).out, "1 build,", "demo  cpu", source);
  EXPECT_MENTIONS(cache_command({"list", "--json"}).out, cached(".so").at(0), R"("target": "cpu")");
  const std::string mine = write_file(cache + "/demo.cpu.mine.so", "");
  EXPECT_MENTIONS(cache_command({"clear"}).out, "Removed 1 build ");
  EXPECT_EQ(cached(), Arguments{mine});
}

TEST_F(Cache, DropsTheLeastRecentlyUsedBuild) {
  const auto use = [&](const std::string& version) {
    write_file(source, plugin_source("\"" + version + "\""));
    EXPECT_EQ(loaded_version(), version);
    return compilations();
  };
  use("a");
  uintmax_t one_build = 0;
  for (const std::string& path : cached()) one_build += std::filesystem::file_size(path);
  environment["ARCHLOAD_CACHE_LIMIT"] = std::to_string(one_build * 5 / 2000) + " kB";
  use("b");
  // Older than any clock's step, so that using one makes it the newer.
  for (const std::string& path : cached()) run({"touch", "-d", "1 hour ago", path});
  EXPECT_EQ(use("a"), 2);
  EXPECT_EQ(use("c"), 3);
  EXPECT_EQ(cached(".so").size(), 2);
  EXPECT_EQ(use("a"), 3);
  environment["ARCHLOAD_CACHE_LIMIT"] = "0";
  EXPECT_EQ(use("b"), 4);
  EXPECT_EQ(cached(".so").size(), 1);
  environment["ARCHLOAD_CACHE_LIMIT"] = "plenty";
  EXPECT_MENTIONS(load().first_line(), "ARCHLOAD_CACHE_LIMIT is 'plenty'");
}

TEST_F(Cache, ItsLimitIsASizeAsPeopleWriteThem) {
  const std::pair<const char*, std::string> sizes[] = {{"1.5G", "1500000000"},
                                                       {"1GiB", "1073741824"},
                                                       {"2147483648", "2147483648"},
                                                       {" 0.5 gi\r", "536870912"},
                                                       {"2T", "2000000000000"},
                                                       {"512MiB", "536870912"},
                                                       {"100B", "100"},
                                                       {"1e9", "1000000000"},
                                                       {".5kB", "500"}};
  for (const auto& [typed, bytes] : sizes) {
    environment["ARCHLOAD_CACHE_LIMIT"] = typed;
    EXPECT_MENTIONS(cache_command({"list", "--json"}).all(), "\"limit\": " + bytes + ",");
  }
  for (const std::string typed : {"-1G", "G", "1,5G", "1.5.2G", "nan", "inf", "1iB", "5 GB each"}) {
    environment["ARCHLOAD_CACHE_LIMIT"] = typed;
    EXPECT_MENTIONS(cache_command({"list"}).all(), "ARCHLOAD_CACHE_LIMIT is '" + typed + "'");
  }
}

TEST_F(Cache, SweepsWhatOldBuildsLeft) {
  const std::string stem = cache + "/old.cpu." + std::string(24, '0');
  const std::string abandoned = make_folder(stem + ".work-aaaaaa");
  const std::string recent = make_folder(stem + ".work-bbbbbb");
  make_link(root, abandoned + "/0");
  run({"touch", "-d", "2 days ago", abandoned});
  chmod(cache.c_str(), 0700);
  load();
  EXPECT_FALSE(exists(abandoned));
  EXPECT_TRUE(exists(recent));
  EXPECT_TRUE(exists(source));
}

}  // namespace
}  // namespace archload::test
