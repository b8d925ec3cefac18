// Libraries whose images can be told apart, and running `archload slim` on them.
#pragma once

#include <filesystem>

#include "../audit/audited.hpp"
#include "../audit/packed.hpp"

namespace archload::test {

namespace fs = std::filesystem;

inline const std::string kWheelName = "demo-1.0-py3-none-linux_x86_64.whl";

// Its payload names it, so that a test can look for it in a file.
inline std::string marked(const std::string& image, size_t padding = 0) {
  return entry(image, cubin({"<" + image + ">"}, padding));
}

inline std::string unit(const Images& images, size_t padding = 0) {
  std::vector<std::string> entries;
  for (const std::string& image : images) entries.push_back(marked(image, padding));
  return container(entries);
}

// The marks in a file, in order: "sass 80,ptx 90,"
inline std::string marks_of(const std::string& bytes) {
  std::string marks;
  for (size_t at = bytes.find('<'); at != std::string::npos; at = bytes.find('<', at + 1)) {
    const std::string mark =
        bytes.substr(at + 1, std::min<size_t>(bytes.find('>', at) - at - 1, 12));
    if (mark.starts_with("sass ") || mark.starts_with("ptx ") || mark.starts_with("lto ")) {
      marks += mark + ",";
    }
  }
  return marks;
}

inline std::string marks_in(const std::string& path) { return marks_of(read_file(path)); }

inline std::map<std::string, std::string> contents_of(const std::string& folder) {
  std::map<std::string, std::string> contents;
  for (const auto& each : fs::recursive_directory_iterator(folder)) {
    contents[fs::relative(each.path().parent_path(), folder) / each.path().filename()] =
        each.is_regular_file() ? read_file(each.path()) : "";
  }
  return contents;
}

// How to build a library, and how to run programs that load it.
struct Toolchain {
  std::string name;
  std::string compiler = ARCHLOAD_TEST_C_COMPILER;
  Arguments flags{};
  Arguments emulator{};
};

std::vector<Toolchain> toolchains();

// As nvcc makes it, with a wrapper for each container. Its initialiser prints what they point at.
struct Registering {
  std::vector<std::string> containers{};
  std::vector<std::string> units{};  // of relocatable code
  std::string more_source{};
  Arguments flags{};
  Toolchain toolchain{};

  std::string build(const std::string& path) const;
};

struct Loaded {
  std::vector<std::string> containers;  // as they were registered
  std::string messages;

  // "sass 80,|sass 80,ptx 80,|"
  std::string marks() const;
};

// Opens and closes each library in turn, and checks that its code, data and unwinding work.
Loaded load(const Arguments& libraries, const Environment& environment = {},
            const Toolchain& toolchain = {});

class Slim : public testing::Test {
 protected:
  static Result slim(const std::string& path, const std::string& gpus, Arguments more) {
    more.insert(more.begin(), {"slim", path, "--gpu", gpus});
    return run_archload(more);
  }

  // The slimmed copy's path.
  std::string slimmed(const std::string& path, const std::string& gpus, Arguments more = {}) {
    std::string output = out / ("copy" + std::to_string(++copies));
    more.insert(more.end(), {"--output", output});
    last = slim(path, gpus, more);
    EXPECT_EQ(last.status, 0) << last.all();
    return output;
  }

  std::string large_library(const std::string& name) const {
    return library_of(in / name, unit({"sass 80", "sass 90", "sass 120"}, 1 << 20), {},
                      "int answer(void) { return 42; }");
  }

  std::string wheel(ZipEntries entries) const {
    entries.try_emplace("demo-1.0.dist-info/RECORD", "");
    return write_zip(in / kWheelName, entries);
  }

  const TempDir in;
  const TempDir out;
  int copies = 0;
  Result last;
};

}  // namespace archload::test
