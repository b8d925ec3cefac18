// A call through the host, against the op's own function pointer with a frame made beforehand.
#include <archload/plugin.h>
#include <dlfcn.h>

#include <archload/archload.hpp>

#include "paired.hpp"

namespace bench {
namespace {

template <class Call>
double seconds_per_call(Call call) {
  constexpr int kCalls = 20000;
  return seconds_of([&] {
           for (int index = 0; index < kCalls; ++index) call();
         }) /
         kCalls;
}

// A TensorView is checked when it is made, and a DLTensor on every call.
void call_cost(benchmark::State& state, bool as_dltensor) {
  archload::Options options;
  options.roots = {BENCH_ROOT};
  const archload::Plugin plugin = archload::open("bench_ops", options);
  const archload::Op op = plugin.op("nothing");
  float data[8] = {};
  const archload::TensorView rows(data, archload::cpu(), {2, 4});
  const archload::TensorView weight(data, archload::cpu(), {4});

  void* library = dlopen(BENCH_ROOT "/generic/bench_ops.so", RTLD_NOW);
  auto* entry =
      reinterpret_cast<decltype(&archload_plugin_entry)>(dlsym(library, "archload_plugin_entry"));
  const archload_op_fn function = entry(ARCHLOAD_ABI_VERSION)->ops[0]->call;
  const archload_value args[] = {archload::to_value(rows),
                                 archload::to_value(rows),
                                 archload::to_value(weight),
                                 archload::to_value(1e-6),
                                 {}};
  archload_frame frame{};
  frame.size = sizeof frame;
  frame.arg_count = std::size(args);
  frame.args = args;
  frame.device = archload::cpu();

  const auto compare_with = [&](const auto& matrix, const auto& vector) {
    compare(
        state, [&] { return seconds_per_call([&] { function(&frame); }); },
        [&] { return seconds_per_call([&] { op.on(nullptr)(matrix, matrix, vector, 1e-6); }); });
  };
  if (as_dltensor) return compare_with(rows.raw(), weight.raw());
  compare_with(rows, weight);
}

BENCHMARK_CAPTURE(call_cost, tensor_view, false)->Iterations(301)->UseManualTime();
BENCHMARK_CAPTURE(call_cost, dltensor, true)->Iterations(301)->UseManualTime();

}  // namespace
}  // namespace bench
