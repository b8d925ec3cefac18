// A program that uses the first release's C and C++ APIs. It never changes.
#include <archload/archload.hpp>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

#define CHECK(condition) check(condition, #condition)

namespace {

void check(bool holds, const std::string& condition) {
  if (!holds) throw std::logic_error("wrong: " + condition);
}

void use_cxx(const archload::Plugin& plugin) {
  const archload::Device cpu = archload::cpu();
  CHECK(plugin.available(cpu));
  plugin.load(cpu);
  CHECK(plugin.report(cpu).chosen()->verdict == "ok");
  CHECK(!plugin.explain("sm90", "12.8").chosen());
  const std::string path = plugin.report(cpu).chosen()->path;
  const bool is_first = path.find("/first/released") != std::string::npos;
  CHECK(archload::inspect(path).find(is_first ? "\"abi\": 1" : "\"abi\": 3") != std::string::npos);
  const auto [name, schema] = plugin.ops().at(0);
  CHECK(schema ==
        "mix(Tensor! out, Tensor input, float factor=2, int offset=0, bool flag=False, str "
        "text='A', Tensor? extra=None)");

  const double input[] = {1, 0, 2};
  double out[2] = {};
  double scratch = 0;
  const archload::TensorView to(out, cpu, {2});
  const archload::TensorView from(input, cpu, {2}, {2});
  const archload::Op mix = plugin.op(name);
  CHECK(mix.scratch_bytes(to, from) == sizeof scratch);
  const archload::Call call = mix.with_scratch(&scratch, sizeof scratch);
  call(to, from);
  CHECK(out[0] == 167 && out[1] == 169);
  call.on(cpu)(to, from, 3, 10, true, std::string("B"), from);
  CHECK(out[0] == 182 && out[1] == 185);
  CHECK(call.try_call(to, from, -1.0) == ARCHLOAD_INVALID_ARGUMENT);
  CHECK(std::strcmp(archload_last_error(), "released.mix: 'factor' must be positive") == 0);
}

void use_c(const archload_plugin* plugin) {
  const archload_op_info* const* ops = nullptr;
  CHECK(archload_list_ops(plugin, archload::cpu(), &ops) == ARCHLOAD_OK && ops[1] == nullptr);
  const archload_arg_info& factor = *ops[0]->args[2];
  CHECK(factor.tag == ARCHLOAD_VALUE_FLOAT && factor.default_value->as.real == 2);

  double data = 1;
  const int64_t size = 1;
  const archload_tensor tensor{&data, archload::cpu(), 1, archload::kFloat64, &size, nullptr, 0};
  const archload_value args[] = {archload::to_value(tensor), archload::to_value(tensor),
                                 archload::to_value(7)};
  const char* const keyword = "offset";
  double scratch = 0;
  const auto allocate = [](void* context, archload_device, uint64_t) { return context; };
  const archload_call_options options{sizeof options, 1, &keyword, {},      nullptr,
                                      nullptr,        0, allocate, &scratch};
  const archload_op* op = nullptr;
  CHECK(archload_get_op(plugin, "mix", &op) == ARCHLOAD_OK);
  CHECK(archload_call(op, args, 3, &options) == ARCHLOAD_OK && data == 174);

  // That release's callers leave this struct's padding as they find it.
  archload_find_options find;
  std::memset(&find, 0xff, sizeof find);
  find.size = sizeof find;
  find.cuda_major = 1;
  find.site_packages = nullptr;
  find.load = 0;
  char* path = nullptr;
  CHECK(archload_find_cuda_library("libcudart.so.1", &find, &path, nullptr) == ARCHLOAD_NOT_FOUND);
}

}  // namespace

int main(int argc, char** argv) try {
  archload_set_log_sink(nullptr, nullptr);
  archload_set_log_level(ARCHLOAD_LOG_OFF);
  CHECK(*archload_version() != '\0' && archload::gpu_count() >= 0);
  archload::Options options;
  options.roots.assign(argv + 1, argv + argc);
  options.required_ops = {"mix"};
  const archload::Plugin plugin = archload::open("released", options);
  use_cxx(plugin);
  use_c(plugin.handle());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
