#include "verify/run.hpp"

#include <algorithm>
#include <chrono>
#include <map>

#include "load/binding.hpp"
#include "verify/device_memory.hpp"

namespace archload::host {
namespace {

constexpr std::chrono::duration<double> kTimingSpan = std::chrono::milliseconds(5);
// Far from 0 in every dtype, for an op that adds to an output which it has not cleared.
constexpr unsigned char kUnwrittenByte = 0x5a;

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

// What an op asks for during its calls. The timed calls get the first one's memory again.
class CallMemory {
 public:
  explicit CallMemory(DeviceMemory& memory) : memory_(memory) {}

  static void* allocate_scratch(void* context, archload_device, uint64_t bytes) noexcept try {
    auto& self = *static_cast<CallMemory*>(context);
    void*& block = self.scratch_by_size_[bytes];
    if (block == nullptr) block = self.memory_.allocate(bytes);
    return block;
  } catch (const std::exception&) {
    return nullptr;
  }

  static archload_status allocate_output(void* context, uint32_t index,
                                         archload_tensor* tensor) noexcept try {
    auto& self = *static_cast<CallMemory*>(context);
    auto& [host, address] = self.outputs[index];
    if (address == nullptr || !std::equal(host.shape.begin(), host.shape.end(), tensor->shape)) {
      host = {tensor->dtype, {tensor->shape, tensor->shape + tensor->ndim}};
      int64_t bytes = dtype_bytes(tensor->dtype);
      for (const int64_t size : host.shape) bytes *= size;
      // The same in every variant, so that what none of them writes does not differ.
      host.bytes.assign(static_cast<size_t>(bytes), kUnwrittenByte);
      address = self.memory_.upload(host.bytes);
    }
    tensor->data = address;
    return ARCHLOAD_OK;
  } catch (const std::exception&) {
    return ARCHLOAD_OUT_OF_MEMORY;
  }

  std::map<uint32_t, std::pair<HostTensor, void*>> outputs;

 private:
  DeviceMemory& memory_;
  std::map<uint64_t, void*> scratch_by_size_;
};

}  // namespace

Run run_op(const Runner& runner, const Schema& op, const Arguments& arguments) {
  const Binding binding("", {{runner.loaded.variant, &op, runner.loaded.state, "it"}},
                        runner.device);
  DeviceMemory memory(runner.device);
  Run run{arguments, {}, {}};
  std::vector<std::pair<HostTensor*, void*>> uploaded;
  const Values values(run.after, runner.device, [&](HostTensor& tensor) {
    return uploaded.emplace_back(&tensor, memory.upload(tensor.bytes)).second;
  });
  std::vector<const char*> keywords;
  for (const SchemaArg& arg : op.args) {
    if (arg.keyword_only) keywords.push_back(arg.name.c_str());
  }
  CallMemory asked(memory);
  const archload_call_options options{.size = sizeof options,
                                      .keyword_count = static_cast<uint32_t>(keywords.size()),
                                      .keywords = keywords.data(),
                                      .device = runner.device,
                                      .stream = nullptr,
                                      .scratch = nullptr,
                                      .scratch_bytes = 0,
                                      .allocate_scratch = CallMemory::allocate_scratch,
                                      .allocate_context = &asked};
  const archload_allocator allocator{sizeof allocator, CallMemory::allocate_output, &asked};

  binding.call(values.data(), values.size(), options, {&allocator, &run.result});
  memory.synchronise();
  for (const auto& [tensor, address] : uploaded) memory.download(address, tensor->bytes);
  for (auto& [index, output] : asked.outputs) {
    memory.download(output.second, output.first.bytes);
    run.after[op.outputs[index].position].tensors = {output.first};
  }
  try {
    run.seconds = seconds_for_each(
        [&] { binding.call(values.data(), values.size(), options, {&allocator}); }, memory);
  } catch (const HostError&) {
    // An op that works in place now sees its own results, and is free to refuse them.
    memory.synchronise();
  }
  return run;
}

}  // namespace archload::host
