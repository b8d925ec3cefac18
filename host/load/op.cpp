#include "load/op.hpp"

#include <functional>

#include "load/binding.hpp"
#include "load/plugin.hpp"

namespace archload::host {
namespace {

// Naming a device lets tensors differ from it, but never has the CPU work on GPU memory alone.
bool all_are_on_a_gpu(const archload_value* args, size_t count) {
  const auto on_gpu = [](const auto& tensor) { return tensor.device.type == ARCHLOAD_DEVICE_CUDA; };
  return find_tensor(args, count, on_gpu) != nullptr &&
         find_tensor(args, count, std::not_fn(on_gpu)) == nullptr;
}

std::string describe_missing_op(const std::string& name, const Loaded& loaded) {
  const Report& report = *loaded.report;
  std::string text = fmt::format("{} has no op '{}' in {}, which serves {}", report.plugin, name,
                                 report.chosen()->path, report.target.short_text());
  if (const Candidate* failure = report.first_failure()) {
    text += fmt::format(" because {} {}", failure->path, failure->judgement.detail);
  }
  return printable(fmt::format("{}.{} Its ops are: {}", text, report.why_no_more_have(name),
                               join(op_names(loaded.ops()), ", ")));
}

// If none can be called, the first that declares the op, whose binding will say why.
std::vector<Provider> providers_of(const std::string& name, const Loaded& loaded) {
  std::vector<Provider> callable;
  std::vector<Provider> declaring;
  auto next = loaded.variants.begin();
  for (const Candidate* candidate : loaded.report->in_use()) {
    const LoadedVariant& each = *next++;
    if (const Schema* schema = find_op(each.variant->ops(), name)) {
      (contains(candidate->ops, name) ? callable : declaring)
          .push_back({each.variant, schema, each.state, candidate->path});
    }
  }
  if (callable.empty() && !declaring.empty()) return {declaring[0]};
  return callable;
}

}  // namespace

Op::Op(Plugin& plugin, std::string name)
    : plugin_(plugin), name_(std::move(name)), full_name_(plugin.request().name + "." + name_) {}

Op::~Op() {
  for (const Binding* binding : bindings_) delete binding;
}

const Binding& Op::bind(archload_device device) const {
  const Loaded& loaded = plugin_.load(device);
  const std::vector<Provider> providers = providers_of(name_, loaded);
  if (providers.empty()) throw HostError(ARCHLOAD_NO_SUCH_OP, describe_missing_op(name_, loaded));
  auto binding = std::make_unique<Binding>(full_name_, providers, device,
                                           loaded.report->why_no_more_have(name_));
  const Binding* earlier = nullptr;
  if (!bindings_[slot_of(device)].compare_exchange_strong(earlier, binding.get())) return *earlier;
  return *binding.release();
}

const Binding* Op::find_binding(archload_device device) const {
  const size_t slot = slot_of(device);
  return slot < kDeviceSlots ? bindings_[slot].load(std::memory_order_acquire) : nullptr;
}

archload_device Op::device_of(const archload_value* args, size_t count,
                              archload_device named) const {
  const auto reject = [&](const std::string& problem) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{}: {}", full_name_, problem);
  };
  if (named.type != ARCHLOAD_DEVICE_ANY) {
    const archload_device device = canonical_device(named);
    if (device.type == ARCHLOAD_DEVICE_CPU && all_are_on_a_gpu(args, count)) {
      reject("the CPU is named as the device, but the tensors are on a GPU");
    }
    return device;
  }
  const archload_tensor* first = find_tensor(args, count, [](const auto&) { return true; });
  if (first == nullptr || first->device.type == ARCHLOAD_DEVICE_ANY) {
    reject("got no tensor to take the device from. Name the device, or pass tensors");
  }
  if (!is_served(first->device)) {
    reject(fmt::format("its first tensor is on {}, which is neither the CPU nor CUDA",
                       foreign_device_text(first->device)));
  }
  return canonical_device(first->device);
}

// Out of line, to keep its stack and its handlers off the usual call's path.
[[gnu::noinline]] const Binding& Op::binding_for(const archload_value* args, size_t count,
                                                 archload_device named) const {
  const archload_device device = device_of(args, count, named);
  const Binding* known = find_binding(device);
  return known != nullptr ? *known : bind(device);
}

// Positional arguments that start with a tensor and need no adjusting.
[[gnu::always_inline]] inline bool Op::try_usual_call(const archload_value* args, size_t count,
                                                      const archload_call_options& options) const {
  if (count == 0 || options.keyword_count != 0 || options.device.type != ARCHLOAD_DEVICE_ANY ||
      args[0].tag != ARCHLOAD_VALUE_TENSOR || args[0].as.tensor == nullptr) [[unlikely]] {
    return false;
  }
  const Binding* binding = find_binding(args[0].as.tensor->device);
  return binding != nullptr && binding->try_call(args, count, options);
}

void Op::call(const archload_value* args, size_t count,
              const archload_call_options& options) const {
  if (try_usual_call(args, count, options)) [[likely]] {
    return;
  }
  binding_for(args, count, options.device).call(args, count, options, {});
}

void Op::call(const archload_value* args, size_t count, const archload_call_options& options,
              const Returning& returning) const {
  if (returning.result != nullptr) *returning.result = {};
  if (try_usual_call(args, count, options)) return;
  binding_for(args, count, options.device).call(args, count, options, returning);
}

uint64_t Op::scratch_bytes(const archload_value* args, size_t count,
                           const archload_call_options& options) const {
  return binding_for(args, count, options.device).scratch_bytes(args, count, options);
}

}  // namespace archload::host
