// Built plugins and applications depend on every number here. Lines may be added, never changed.
#include <archload/archload.h>
#include <archload/plugin.h>

#include <sstream>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

#define AT(type, field, offset) EXPECT_EQ(offsetof(archload_##type, field), offset##U) << #field

TEST(Abi, Values) {
  AT(device, type, 0);
  AT(device, index, 4);
  AT(dtype, code, 0);
  AT(dtype, bits, 1);
  AT(dtype, lanes, 2);
  AT(tensor, data, 0);
  AT(tensor, device, 8);
  AT(tensor, ndim, 16);
  AT(tensor, dtype, 20);
  AT(tensor, shape, 24);
  AT(tensor, strides, 32);
  AT(tensor, byte_offset, 40);
  AT(value, tag, 0);
  AT(value, flags, 4);
  AT(value, as, 8);
  EXPECT_EQ(sizeof(archload_tensor), 48U);
  EXPECT_EQ(sizeof(archload_value), 16U);
}

TEST(Abi, Constants) {
  using Numbers = std::vector<int>;
  EXPECT_EQ((Numbers{ARCHLOAD_OK, ARCHLOAD_INVALID_ARGUMENT, ARCHLOAD_OP_FAILED, ARCHLOAD_NOT_FOUND,
                     ARCHLOAD_UNUSABLE, ARCHLOAD_NO_SUCH_OP, ARCHLOAD_NO_SUCH_DEVICE,
                     ARCHLOAD_OUT_OF_MEMORY, ARCHLOAD_INTERNAL_ERROR}),
            (Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ((Numbers{ARCHLOAD_VALUE_NONE, ARCHLOAD_VALUE_BOOL, ARCHLOAD_VALUE_INT,
                     ARCHLOAD_VALUE_FLOAT, ARCHLOAD_VALUE_STRING, ARCHLOAD_VALUE_TENSOR,
                     ARCHLOAD_VALUE_READ_ONLY, ARCHLOAD_VALUE_WELL_FORMED}),
            (Numbers{0, 1, 2, 3, 4, 5, 1, 2}));
  EXPECT_EQ((Numbers{ARCHLOAD_DEVICE_ANY, ARCHLOAD_DEVICE_CPU, ARCHLOAD_DEVICE_CUDA,
                     ARCHLOAD_DEVICE_CUDA_PINNED, ARCHLOAD_DEVICE_CUDA_MANAGED}),
            (Numbers{0, 1, 2, 3, 13}));
  EXPECT_EQ((Numbers{ARCHLOAD_DTYPE_INT, ARCHLOAD_DTYPE_UINT, ARCHLOAD_DTYPE_FLOAT,
                     ARCHLOAD_DTYPE_BFLOAT, ARCHLOAD_DTYPE_COMPLEX, ARCHLOAD_DTYPE_BOOL,
                     ARCHLOAD_DTYPE_FLOAT8_E4M3FN, ARCHLOAD_DTYPE_FLOAT8_E5M2}),
            (Numbers{0, 1, 2, 4, 5, 6, 10, 12}));
}

TEST(Abi, PluginVersion1) {
  AT(frame, size, 0);
  AT(frame, arg_count, 4);
  AT(frame, args, 8);
  AT(frame, device, 16);
  AT(frame, stream, 24);
  AT(frame, state, 32);
  AT(frame, scratch, 40);
  AT(frame, scratch_bytes, 48);
  AT(frame, set_error, 56);
  AT(frame, error_context, 64);
  AT(example, size, 0);
  AT(example, args, 8);
  AT(example, tolerance, 16);
  AT(example, generate, 24);
  AT(example, next, 32);
  AT(op_def, size, 0);
  AT(op_def, record, 8);
  AT(op_def, call, 16);
  AT(op_def, scratch, 24);
  AT(op_def, examples, 32);
  AT(plugin_table, size, 0);
  AT(plugin_table, abi_version, 4);
  AT(plugin_table, manifest, 8);
  AT(plugin_table, ops, 16);
  AT(plugin_table, init, 24);
}

TEST(Abi, Host) {
  AT(sources, size, 0);
  AT(sources, files, 8);
  AT(sources, include_dirs, 16);
  AT(sources, flags, 24);
  AT(sources, libraries, 32);
  AT(options, size, 0);
  AT(options, precise, 4);
  AT(options, strict, 8);
  AT(options, jit, 12);
  AT(options, variant, 16);
  AT(options, roots, 24);
  AT(options, required_ops, 32);
  AT(options, site_packages, 40);
  AT(options, sources, 48);
  AT(candidate, size, 0);
  AT(candidate, path, 8);
  AT(candidate, variant, 16);
  AT(candidate, tier, 24);
  AT(candidate, verdict, 32);
  AT(candidate, detail, 40);
  AT(arg_info, size, 0);
  AT(arg_info, tag, 4);
  AT(arg_info, name, 8);
  AT(arg_info, written, 16);
  AT(arg_info, optional, 20);
  AT(arg_info, default_value, 24);
  AT(op_info, size, 0);
  AT(op_info, name, 8);
  AT(op_info, schema, 16);
  AT(op_info, args, 24);
  AT(call_options, size, 0);
  AT(call_options, keyword_count, 4);
  AT(call_options, keywords, 8);
  AT(call_options, device, 16);
  AT(call_options, stream, 24);
  AT(call_options, scratch, 32);
  AT(call_options, scratch_bytes, 40);
  AT(call_options, allocate_scratch, 48);
  AT(call_options, allocate_context, 56);
  AT(find_options, size, 0);
  AT(find_options, cuda_major, 4);
  AT(find_options, site_packages, 8);
  AT(find_options, load, 16);
}

TEST(Abi, Version2) {
  using Numbers = std::vector<int>;
  EXPECT_EQ((Numbers{ARCHLOAD_VALUE_DTYPE, ARCHLOAD_VALUE_INT_LIST, ARCHLOAD_VALUE_FLOAT_LIST,
                     ARCHLOAD_VALUE_TENSOR_LIST, ARCHLOAD_INTERRUPTED, ARCHLOAD_NO_CPU_CODE}),
            (Numbers{6, 7, 8, 9, 9, 64}));
  AT(list, count, 0);
  AT(list, items, 8);
  AT(frame, result, 72);
  AT(frame, allocate_output, 80);
  AT(allocator, allocate, 8);
  AT(allocator, context, 16);
  AT(arg_info, keyword_only, 32);
  AT(output_info, position, 4);
  AT(output_info, dtype, 8);
  AT(output_info, shape, 16);
  AT(output_info, condition, 24);
  AT(output_info, by_default, 28);
  AT(op_info, outputs, 32);
  AT(op_info, result_tag, 40);
  AT(op_info, gpu_only, 44);
  AT(op_info, backward, 48);
  AT(op_info, doc, 56);
  AT(op_info, unreadable, 64);
}

TEST(Abi, Version3) {
  AT(op_info, random, 72);
  AT(op_info, nondeterministic, 76);
  AT(op_info, parsed, 80);
  AT(candidate, ops, 48);
  AT(op_def, accepts, 40);
  EXPECT_EQ(ARCHLOAD_DECLINED, 65);
}

Names exports_of(const std::string& path) {
  std::istringstream lines(run({"nm", "-D", "--defined-only", path}).out);
  Names names;
  for (std::string line; std::getline(lines, line);)
    names.push_back(line.substr(line.rfind(' ') + 1));
  return names;
}

TEST(Abi, APluginExportsOneSymbolAndLinksNeitherBoostNorTheHost) {
  const std::string path = std::string(kTestRoot) + "/generic/test_ops.so";
  EXPECT_EQ(exports_of(path), Names{"archload_plugin_entry"});
  EXPECT_OMITS(inspect(path), "libboost");
  EXPECT_OMITS(inspect(path), "libarchload");
}

TEST(Abi, TheHostExportsOnlyCAndLinksNoCuda) {
  const std::string path = ARCHLOAD_TEST_BUILD_DIR "/lib/libarchload.so";
  const Names names = exports_of(path);
  EXPECT_GT(names.size(), 20U);
  for (const std::string& name : names) EXPECT_TRUE(name.starts_with("archload_")) << name;
  EXPECT_MENTIONS(inspect(path), "\"soname\": \"libarchload.so.1\"");
  EXPECT_OMITS(inspect(path), "libcu");
}

}  // namespace
}  // namespace archload::test
