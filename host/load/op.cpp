#include "load/op.hpp"

#include "load/arguments.hpp"
#include "load/frame.hpp"
#include "load/plugin.hpp"

namespace archload::host {

// An op on one device.
struct Binding {
  Signature signature;
  archload_op_fn call;
  archload_scratch_fn scratch;
  void* state;
};

namespace {

[[noreturn]] void fail_in_plugin(const std::string& op, const Frame& frame,
                                 archload_status status) {
  const bool kept = status == ARCHLOAD_INVALID_ARGUMENT || status == ARCHLOAD_OUT_OF_MEMORY;
  fail(kept ? status : ARCHLOAD_OP_FAILED, "{}: {}", op, frame.error(status));
}

uint64_t ask_scratch_bytes(const std::string& op, const Binding& binding, const Frame& frame) {
  uint64_t bytes = 0;
  const archload_status status =
      binding.scratch != nullptr ? binding.scratch(&frame.raw, &bytes) : ARCHLOAD_OK;
  if (status != ARCHLOAD_OK) fail_in_plugin(op, frame, status);
  return bytes;
}

void supply_scratch(const std::string& op, uint64_t needed, const archload_call_options& options,
                    archload_frame& frame) {
  frame.scratch = options.scratch;
  frame.scratch_bytes = options.scratch != nullptr ? options.scratch_bytes : 0;
  if (needed <= frame.scratch_bytes) return;
  if (options.allocate_scratch == nullptr) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "{}: needs {} bytes of scratch memory on {}, and was given {}. Ask scratch_bytes first",
         op, needed, device_text(frame.device), frame.scratch_bytes);
  }
  frame.scratch = options.allocate_scratch(options.allocate_context, frame.device, needed);
  frame.scratch_bytes = needed;
  if (frame.scratch == nullptr) {
    fail(ARCHLOAD_OUT_OF_MEMORY, "{}: could not get {} bytes of scratch memory on {}", op, needed,
         device_text(frame.device));
  }
}

inline void run(const std::string& op, const Binding& binding, Frame& frame,
                const archload_call_options& options) {
  if (binding.scratch != nullptr) [[unlikely]] {
    supply_scratch(op, ask_scratch_bytes(op, binding, frame), options, frame.raw);
  }
  const archload_status status = binding.call(&frame.raw);
  if (status != ARCHLOAD_OK) fail_in_plugin(op, frame, status);
}

// Naming a device lets tensors differ from it, but never has the CPU work on GPU memory alone.
void refuse_gpu_work_on_cpu(const archload_value* args, size_t count) {
  bool any_on_gpu = false;
  for (size_t index = 0; index < count; ++index) {
    if (args[index].tag != ARCHLOAD_VALUE_TENSOR || args[index].as.tensor == nullptr) continue;
    if (args[index].as.tensor->device.type != ARCHLOAD_DEVICE_CUDA) return;
    any_on_gpu = true;
  }
  if (any_on_gpu)
    throw ArgumentError("the CPU is named as the device, but the tensors are on a GPU");
}

std::string describe_missing_op(const std::string& name, const Loaded& loaded) {
  const Report& report = *loaded.report;
  std::string text = fmt::format("{} has no op '{}' in {}, which serves {}", report.plugin, name,
                                 report.chosen()->path, report.target.short_text());
  if (const Candidate* failure = report.first_failure()) {
    text += fmt::format(" because {} {}", failure->path, failure->judgement.detail);
  }
  return printable(text + ". Its ops are: " + join(op_names(loaded.variant->ops()), ", "));
}

}  // namespace

Op::Op(Plugin& plugin, std::string name)
    : plugin_(plugin), name_(std::move(name)), full_name_(plugin.request().name + "." + name_) {}

Op::~Op() {
  for (const Binding* binding : bindings_) delete binding;
}

const Binding& Op::bind(archload_device device) const {
  if (device.type == ARCHLOAD_DEVICE_ANY) {
    throw ArgumentError("has no tensor to take the device from. Name the device");
  }
  const Loaded& loaded = plugin_.load(device);
  const Schema* schema = find_op(loaded.variant->ops(), name_);
  if (schema == nullptr) throw HostError(ARCHLOAD_NO_SUCH_OP, describe_missing_op(name_, loaded));
  const archload_op_def& definition = loaded.variant->definition(*schema);
  auto binding = std::make_unique<Binding>(
      Binding{Signature(*schema), definition.call, definition.scratch, loaded.state});
  const Binding* earlier = nullptr;
  if (!bindings_[slot_of(device)].compare_exchange_strong(earlier, binding.get())) return *earlier;
  return *binding.release();
}

const Binding* Op::find_binding(archload_device device) const {
  const size_t slot = slot_of(device);
  return slot < kDeviceSlots ? bindings_[slot].load(std::memory_order_acquire) : nullptr;
}

template <class Action>
auto Op::with_frame(const archload_value* args, size_t count, const archload_call_options& options,
                    Action action) const {
  try {
    const bool named = options.device.type != ARCHLOAD_DEVICE_ANY;
    const archload_device device =
        named ? canonical_device(options.device) : first_tensor_device(args, count);
    if (named && device.type == ARCHLOAD_DEVICE_CPU) refuse_gpu_work_on_cpu(args, count);

    const Binding* known = find_binding(device);
    const Binding& binding = known != nullptr ? *known : bind(device);
    const BoundArguments bound(binding.signature, device, args, count, options);
    Frame frame(device, bound.values(), binding.signature.total, binding.state, options.stream);
    return action(binding, frame);
  } catch (const ArgumentError& error) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{}: {}", full_name_, error.what());
  }
}

void Op::call(const archload_value* args, size_t count,
              const archload_call_options& options) const {
  // The usual call: positional arguments that start with a tensor and need no adjusting.
  if (count == 0 || options.keyword_count != 0 || options.device.type != ARCHLOAD_DEVICE_ANY ||
      args[0].tag != ARCHLOAD_VALUE_TENSOR || args[0].as.tensor == nullptr) [[unlikely]] {
    return adjust_and_call(args, count, options);
  }
  const archload_device device = args[0].as.tensor->device;
  const Binding* binding = find_binding(device);
  archload_value completed[ARCHLOAD_MAX_ARGS];
  if (binding == nullptr || !binding->signature.complete(args, count, device, completed))
      [[unlikely]] {
    return adjust_and_call(args, count, options);
  }
  Frame frame(device, completed, binding->signature.total, binding->state, options.stream);
  run(full_name_, *binding, frame, options);
}

// Out of line, to keep its stack and its handlers off the usual call's path.
[[gnu::noinline]] void Op::adjust_and_call(const archload_value* args, size_t count,
                                           const archload_call_options& options) const {
  with_frame(args, count, options, [&](const Binding& binding, Frame& frame) {
    run(full_name_, binding, frame, options);
  });
}

uint64_t Op::scratch_bytes(const archload_value* args, size_t count,
                           const archload_call_options& options) const {
  return with_frame(args, count, options, [&](const Binding& binding, const Frame& frame) {
    return ask_scratch_bytes(full_name_, binding, frame);
  });
}

}  // namespace archload::host
