#include "support/libraries.hpp"

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace archload::test {
namespace {

// Octal escapes throughout, so that any bytes survive.
std::string c_string(const std::string& bytes) {
  std::string literal = "\"";
  for (const unsigned char byte : bytes) {
    char escape[8];
    std::snprintf(escape, sizeof escape, "\\%03o", byte);
    literal += escape;
  }
  return literal + "\"";
}

template <class T>
void put(std::string& bytes, size_t offset, T value) {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

std::string image_bytes(const std::string& image) {
  constexpr uint32_t kHeaderSize = 64;
  constexpr uint64_t kPayloadSize = 32;
  size_t digits = 0;
  const std::string arch = image.substr(image.find(' ') + 1);
  const auto number = static_cast<uint32_t>(std::stoi(arch, &digits));
  uint64_t flags = image.ends_with("zstd") ? 0x8011 : 0x11;
  if (arch[digits] == 'a') flags |= 0x100000;
  if (arch[digits] == 'f') flags |= 0x200000;
  const size_t isa_at = image.find("isa ");
  const std::string isa = isa_at == std::string::npos ? "8.0" : image.substr(isa_at + 4);

  std::string bytes(kHeaderSize + kPayloadSize, '\0');
  put<uint16_t>(bytes, 0, image.starts_with("ptx") ? 1 : 2);
  put(bytes, 4, kHeaderSize);
  put(bytes, 8, kPayloadSize);
  put<uint16_t>(bytes, 24, isa[2] - '0');
  put<uint16_t>(bytes, 26, isa[0] - '0');
  put(bytes, 28, number);
  put(bytes, 40, flags);
  return bytes;
}

std::string in_section(const std::string& name) {
  return "__attribute__((used, aligned(8), section(\"" +
         name.substr(0, kOnWindows ? 8 : name.size()) + "\")))";
}

std::string container_source(const std::string& name, const Images& images, int wrapper_version) {
  std::string bytes(16, '\0');
  for (const std::string& image : images) bytes += image_bytes(image);
  put<uint32_t>(bytes, 0, 0xBA55ED50);
  put<uint16_t>(bytes, 4, 1);
  put<uint16_t>(bytes, 6, 16);
  put<uint64_t>(bytes, 8, bytes.size() - 16);
  return in_section(".nv_fatbin") + " static const char " + name + "[" +
         std::to_string(bytes.size()) + "] = " + c_string(bytes) + ";\n" +
         in_section(".nvFatBinSegment") +
         " static struct {"
         " int magic, version; const void *container, *unused; } " +
         name + "_wrapper = {0x466243B1, " + std::to_string(wrapper_version) + ", " + name +
         ", 0};\n";
}

}  // namespace

std::string build_library(const std::string& linux_path, const std::string& c_source,
                          const Arguments& flags) {
  const TempDir scratch;
  std::string path = native(linux_path);
  make_folder(path.substr(0, path.rfind(native("/"))));
  const Result result = compile_library(path,
                                        {ARCHLOAD_TEST_C_COMPILER, "-shared", "-w",
                                         std::string("-I") + ARCHLOAD_TEST_SOURCE_DIR + "/include",
                                         write_file(scratch / "library.c", c_source), "-o", path},
                                        flags);
  if (result.status != 0) throw std::runtime_error("cannot build " + path + ":\n" + result.all());
  return path;
}

std::string device_code_source(const std::vector<Images>& containers, const Images& link_stub) {
  std::string source = link_stub.empty() ? "" : container_source("link_stub", link_stub, 2);
  for (size_t index = 0; index < containers.size(); ++index) {
    source += container_source("container" + std::to_string(index), containers[index], 1);
  }
  return source;
}

std::string FakePlugin::build(const std::string& path) const {
  std::string manifest;
  for (const std::string& record :
       {"name=" + name, "version=" + version, "abi=" + std::to_string(abi), "math=" + math,
        "cuda=" + cuda, std::string(cpu ? "cpu=1" : "cpu=0")}) {
    manifest += record + '\0';
  }
  std::string source =
      "#include <archload/plugin.h>\n" + device_code_source(containers) + extra_source +
      "\nARCHLOAD_IN_MANIFEST static const char manifest[] = " + c_string(manifest) + ";\n" +
      "static archload_status call(const archload_frame* frame) {"
      " *(int32_t*)frame->args[0].as.tensor->data = " +
      id + "; return 0; }\n";
  if (!declines.empty()) {
    source += "static archload_status accepts(const archload_frame* frame) { if (!(" + declines +
              ")) return 0; frame->set_error(frame, " + c_string(id + " says no") +
              "); return ARCHLOAD_DECLINED; }\n";
  }
  source += "#ifndef SCRATCH\n#define SCRATCH 0\n#endif\n";
  std::string list;
  for (size_t index = 0; index < ops.size(); ++index) {
    const std::string op = "op" + std::to_string(index);
    source += "ARCHLOAD_DECLARE_OP(" + op + "_record, " + c_string(ops[index]) + ");\n" +
              "static const archload_op_def " + op + " = {sizeof " + op + ", " + op +
              "_record, call, SCRATCH, 0, " + (declines.empty() ? "0" : "accepts") + "};\n";
    if (!declines.empty()) {
      source += "ARCHLOAD_DECLARE_DECLINES(" + op + "_declines, " +
                c_string(ops[index].substr(0, ops[index].find('('))) + ");\n";
    }
    list += "&" + op + ", ";
  }
  source += "static const archload_op_def* const ops[] = {" + list + "0};\n" +
            "#ifndef INIT\n#define INIT 0\n#endif\n"
            "static const archload_plugin_table table = {sizeof table, 1, manifest, ops, INIT};\n"
            "#ifndef TABLE\n#define TABLE &table\n#endif\n"
            "const archload_plugin_table* archload_plugin_entry(uint32_t abi) { return TABLE; }\n";
  return build_library(path, source, flags);
}

std::string mark_on_load(const std::string& path) {
  const std::string open = kOnWindows ? "_wfopen(L\"" + as_on_linux(path) + "\", L\"a\")"
                                      : "fopen(" + c_string(path) + ", \"a\")";
  return "#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { FILE* file = " +
         open + "; fputc('x', file); fclose(file); }\n";
}

}  // namespace archload::test
