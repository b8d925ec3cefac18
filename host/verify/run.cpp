#include "verify/run.hpp"

#include <chrono>

#include "load/frame.hpp"
#include "verify/device_memory.hpp"

namespace archload::host {
namespace {

constexpr std::chrono::duration<double> kTimingSpan = std::chrono::milliseconds(5);

template <class Call>
double seconds_for_each(const Call& call, const DeviceMemory& memory) {
  for (int count = 1;; count *= 4) {
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < count; ++done) call();
    memory.synchronise();
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    if (spent >= kTimingSpan) return spent.count() / count;
  }
}

}  // namespace

Run run_op(const Runner& runner, const Schema& op, const Arguments& arguments) {
  DeviceMemory memory(runner.device);
  std::vector<void*> addresses;
  for (const Argument& argument : arguments) {
    addresses.push_back(argument.is_tensor() ? memory.upload(argument.bytes) : nullptr);
  }
  const Values values(arguments, addresses, runner.device);
  Frame frame(runner.device, values.data(), values.size(), runner.loaded.state, nullptr);
  const auto check = [&](archload_status status) {
    if (status != ARCHLOAD_OK) throw HostError(status, frame.error(status));
  };
  const archload_op_def& definition = runner.loaded.variant->definition(op);
  if (definition.scratch != nullptr) {
    uint64_t bytes = 0;
    check(definition.scratch(&frame.raw, &bytes));
    frame.raw.scratch = memory.allocate(bytes);
    frame.raw.scratch_bytes = bytes;
  }

  check(definition.call(&frame.raw));
  memory.synchronise();
  Run run{arguments, 0};
  for (size_t index = 0; index < arguments.size(); ++index) {
    memory.download(addresses[index], run.after[index].bytes);
  }
  // An op that works in place now sees its own results, and is free to refuse them.
  run.seconds = seconds_for_each([&] { definition.call(&frame.raw); }, memory);
  return run;
}

}  // namespace archload::host
