#include "fixture.hpp"

#include <cstring>

namespace archload::test {
namespace {

constexpr const char* kRegisteringSource = R"(
#include <execinfo.h>
#include <stdio.h>
struct wrapper { int magic, version; const long* container; void* unused; };
static void print(const volatile struct wrapper* it) {
  fwrite(it->container, 1, 16 + it->container[1], stdout);
}
static __thread int own = 20;
static int counted = 22, zeros[5000];
int answer(void) {
  void* frames[2];
  return backtrace(frames, 2) == 2 ? own++ + counted++ + zeros[4999]++ : 0;
}
)";

constexpr const char* kLoaderSource = R"(
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char** paths) {
  for (int index = 1; index < count; ++index) {
    void* library = dlopen(paths[index], RTLD_NOW);
    const char* error = dlerror();
    if (error) return fputs(error, stderr), 1;
    if (((int (*)(void))dlsym(library, "answer"))() < 42) return 2;
    dlclose(library);
  }
})";

}  // namespace

std::vector<Toolchain> toolchains() {
  const Arguments qemu{"/usr/bin/qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"};
  return {{.name = "plain"},
          {.name = "gold", .flags = {"-fuse-ld=gold"}},
          {.name = "lld", .flags = {"-fuse-ld=lld"}},
          {.name = "packed", .flags = {"-Wl,-z,pack-relative-relocs,-z,now"}},
          {.name = "huge_pages",
           .flags = {"-s", "-Wl,-z,noseparate-code,-z,max-page-size=0x200000,--build-id=none",
                     "-Wl,--hash-style=both,--spare-dynamic-tags=1"}},
          {.name = "arm", .compiler = "/usr/bin/aarch64-linux-gnu-gcc", .emulator = qemu}};
}

std::string Registering::build(const std::string& path) const {
  const TempDir scratch;
  std::string source = kRegisteringSource;
  std::string calls;
  int count = 0;
  for (const auto& [section, list] :
       {std::pair{".nv_fatbin", containers}, {"__nv_relfatbin", units}}) {
    for (const std::string& content : list) {
      const std::string name = "code" + std::to_string(count++);
      source +=
          std::string("__asm__(\".pushsection ") + section + ", \\\"a\\\"; .balign 8; .globl " +
          name + "; .hidden " + name + "; " + name + ": .incbin \\\"" +
          write_file(scratch / name, content) + "\\\"; .popsection\");\n" + "extern const long " +
          name + "[] __attribute__((visibility(\"hidden\")));\n" +
          "__attribute__((section(\".nvFatBinSegment\"), aligned(8))) static struct wrapper " +
          name + "_wrapper = {0x466243B1, 1, " + name + "};\n";
      calls += "print(&" + name + "_wrapper);";
    }
  }
  source += "__attribute__((constructor)) static void start(void) {" + calls + "}\n" + more_source;
  make_folder(fs::path(path).parent_path());
  Arguments all = toolchain.flags;
  all.insert(all.end(), flags.begin(), flags.end());
  const Result result = compile_library(
      path, {toolchain.compiler, "-shared", "-w", write_file(scratch / "a.c", source), "-o", path},
      all);
  EXPECT_EQ(result.status, 0) << result.all();
  return path;
}

std::string Loaded::marks() const {
  std::string text;
  for (const std::string& each : containers) text += marks_of(each) + "|";
  return text;
}

Loaded load(const Arguments& libraries, const Environment& environment,
            const Toolchain& toolchain) {
  static const TempDir programs;
  const std::string program = programs / fs::path(toolchain.compiler).filename();
  if (!exists(program)) {
    run({toolchain.compiler, write_file(programs / "a.c", kLoaderSource), "-o", program, "-ldl"});
  }
  Arguments command = toolchain.emulator;
  command.push_back(program);
  command.insert(command.end(), libraries.begin(), libraries.end());
  const Result result = run(command, {.environment = environment});
  EXPECT_EQ(result.status, 0) << result.err;
  Loaded loaded{.messages = result.err};
  for (size_t at = 0; at + 16 <= result.out.size(); at += loaded.containers.back().size()) {
    uint64_t size = 0;
    std::memcpy(&size, result.out.data() + at + 8, sizeof size);
    loaded.containers.push_back(result.out.substr(at, 16 + size));
  }
  return loaded;
}

}  // namespace archload::test
