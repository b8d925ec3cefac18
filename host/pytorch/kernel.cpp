#include "pytorch/kernel.hpp"

#include <bit>
#include <cstring>

#include "load/binding.hpp"
#include "pytorch/stack.hpp"

namespace archload::host::pytorch {
namespace {

// What one call gets from PyTorch's allocator. Scratch memory can go as soon as the launch returns,
// since the allocator hands a block out again only on the same stream.
struct CallTensors {
  static void* data_of(const OwnedTensor& tensor) {
    void* data = nullptr;
    if (tensor) shim().mutable_data(tensor.get(), &data);
    return data;
  }

  static archload_status allocate_output(void* context, uint32_t index, archload_tensor* tensor) {
    auto& self = *static_cast<CallTensors*>(context);
    self.outputs[index] = shim().allocate(*tensor);
    tensor->data = data_of(self.outputs[index]);
    return self.outputs[index] ? ARCHLOAD_OK : ARCHLOAD_OUT_OF_MEMORY;
  }

  static void* allocate_scratch(void* context, archload_device device, uint64_t bytes) {
    const auto size = static_cast<int64_t>(bytes);
    const int64_t stride = 1;
    OwnedTensor& scratch = static_cast<CallTensors*>(context)->scratch;
    scratch = shim().allocate({nullptr, device, 1, kUInt8, &size, &stride, 0});
    return data_of(scratch);
  }

  OwnedTensor outputs[ARCHLOAD_MAX_ARGS];
  OwnedTensor scratch;
};

OwnedTensor scalar_tensor(const archload_value& scalar) {
  const bool is_bool = scalar.tag == ARCHLOAD_VALUE_BOOL;
  const DType dtype = is_bool ? kBool : scalar.tag == ARCHLOAD_VALUE_INT ? kInt64 : kFloat64;
  OwnedTensor tensor = shim().allocate({nullptr, cpu(), 0, dtype, nullptr, nullptr, 0});
  if (!tensor) throw std::bad_alloc();
  if (is_bool) {
    *static_cast<bool*>(CallTensors::data_of(tensor)) = scalar.as.integer != 0;
  } else {
    std::memcpy(CallTensors::data_of(tensor), &scalar.as, sizeof(int64_t));
  }
  return tensor;
}

Word hand_over(OwnedTensor tensor) { return std::bit_cast<Word>(tensor.release()); }

}  // namespace

Kernel::Kernel(Plugin& plugin, const Form& form)
    : form_(form),
      op_(plugin.op(form.op->name)),
      title_(plugin.request().name + "." + form.op->name) {
  for (const SchemaArg& arg : form.op->args) {
    if (arg.keyword_only) keywords_.push_back(arg.name.c_str());
  }
}

void Kernel::run(Word* stack) const try { call(stack); } catch (const ArgumentError& error) {
  fail(ARCHLOAD_INVALID_ARGUMENT, "{}: {}", title_, error.what());
}

void Kernel::call(Word* stack) const {
  const size_t count = form_.op->args.size();
  StackArguments arguments(form_, stack);
  const archload_value* values = arguments.convert();
  const archload_tensor* first = find_tensor(values, count, [](const auto&) { return true; });
  const archload_device device = first != nullptr ? first->device : arguments.named_device();
  CallTensors made;
  const archload_call_options options{.size = sizeof options,
                                      .keyword_count = static_cast<uint32_t>(keywords_.size()),
                                      .keywords = keywords_.data(),
                                      .device = arguments.named_device(),
                                      .stream = shim().current_stream(device),
                                      .scratch = nullptr,
                                      .scratch_bytes = 0,
                                      .allocate_scratch = CallTensors::allocate_scratch,
                                      .allocate_context = &made};
  const archload_allocator allocator{sizeof allocator, CallTensors::allocate_output, &made};
  archload_value scalar{};
  try {
    op_.call(values, count, options, {form_.returns_outputs ? &allocator : nullptr, &scalar});
  } catch (const HostError& error) {
    if (error.status() != ARCHLOAD_OUT_OF_MEMORY || device == cpu()) throw;
    // The shim drops PyTorch's own error, whose words programs look for to try a smaller batch.
    fail(error.status(), "{}: CUDA out of memory.", error.what());
  }
  OwnedTensor result = scalar.tag != ARCHLOAD_VALUE_NONE ? scalar_tensor(scalar) : nullptr;
  for (size_t index = 0; form_.returns_outputs && index < form_.op->outputs.size(); ++index) {
    OwnedTensor& output = made.outputs[index];
    *stack++ = hand_over(output ? std::move(output) : shim().undefined_tensor());
  }
  if (result) *stack = hand_over(std::move(result));
}

}  // namespace archload::host::pytorch
