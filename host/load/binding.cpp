#include "load/binding.hpp"

#include "cuda/devices.hpp"
#include "load/outputs.hpp"
#include "load/sized.hpp"
#include "load/variant.hpp"

namespace archload::host {

Binding::Binding(std::string name, const Variant& variant, const Schema& schema,
                 archload_device device, void* state)
    : device_(device),
      call_(variant.definition(schema).call),
      scratch_(variant.definition(schema).scratch),
      state_(state),
      signature_(schema),
      name_(std::move(name)) {
  if (!schema.unreadable.empty()) {
    fail_with(ARCHLOAD_UNUSABLE,
              fmt::format("needs a newer archload than {}, or is declared wrongly: {}",
                          ARCHLOAD_VERSION_TEXT, schema.unreadable));
  }
  if (sets_unknown_field(variant.definition(schema))) {
    fail_with(ARCHLOAD_UNUSABLE,
              fmt::format("needs a newer archload than {}: its definition has unknown fields",
                          ARCHLOAD_VERSION_TEXT));
  }
  if (schema.gpu_only && device.type == ARCHLOAD_DEVICE_CPU) {
    fail_with(ARCHLOAD_NO_CPU_CODE,
              "has GPU code only, and was called for the CPU. Move its tensors to a GPU");
  }
}

void Binding::fail_with(archload_status status, const std::string& problem) const {
  const std::string message = name_.empty() ? problem : name_ + ": " + problem;
  if (status == ARCHLOAD_NO_CPU_CODE) throw NoCpuCode(message);
  throw HostError(status, message);
}

void Binding::fail_in_plugin(const Frame& frame, archload_status status) const {
  const bool kept = status == ARCHLOAD_INVALID_ARGUMENT || status == ARCHLOAD_OUT_OF_MEMORY ||
                    (status == ARCHLOAD_NO_CPU_CODE && device_.type == ARCHLOAD_DEVICE_CPU);
  fail_with(kept ? status : ARCHLOAD_OP_FAILED, frame.error(status));
}

uint64_t Binding::ask_scratch_bytes(const Frame& frame) const {
  uint64_t bytes = 0;
  const archload_status status = scratch_ != nullptr ? scratch_(&frame.raw, &bytes) : ARCHLOAD_OK;
  if (status != ARCHLOAD_OK) fail_in_plugin(frame, status);
  return bytes;
}

void Binding::supply_scratch(const archload_call_options& options, Frame& frame) const {
  const uint64_t needed = ask_scratch_bytes(frame);
  archload_frame& raw = frame.raw;
  raw.scratch = options.scratch;
  raw.scratch_bytes = options.scratch != nullptr ? options.scratch_bytes : 0;
  if (needed <= raw.scratch_bytes) return;
  if (options.allocate_scratch == nullptr) {
    fail_with(
        ARCHLOAD_INVALID_ARGUMENT,
        fmt::format(
            "needs {} bytes of scratch memory on {}, and was given {}. Ask scratch_bytes first",
            needed, device_text(device_), raw.scratch_bytes));
  }
  raw.scratch = options.allocate_scratch(options.allocate_context, device_, needed);
  raw.scratch_bytes = needed;
  if (raw.scratch == nullptr) {
    fail_with(ARCHLOAD_OUT_OF_MEMORY, fmt::format("could not get {} bytes of scratch memory on {}",
                                                  needed, device_text(device_)));
  }
}

template <class Body>
auto Binding::naming_the_op(Body body) const {
  try {
    return body();
  } catch (const ArgumentError& error) {
    fail_with(ARCHLOAD_INVALID_ARGUMENT, error.what());
  } catch (const OutputError& error) {
    fail_with(error.status, error.what());
  }
}

void Binding::run_with_outputs(const archload_call_options& options, Frame& frame,
                               archload_value* args, const archload_allocator* allocator) const {
  Outputs outputs(signature_.schema, args, device_, allocator);
  if (scratch_ != nullptr) supply_scratch(options, frame);
  frame.outputs = &outputs;
  const archload_status status = call_(&frame.raw);
  frame.outputs = nullptr;
  outputs.rethrow_failure();
  if (status != ARCHLOAD_OK) fail_in_plugin(frame, status);
  outputs.require_all_allocated();
}

void Binding::call(const archload_value* args, size_t count, const archload_call_options& options,
                   Returning returning) const {
  naming_the_op([&] {
    BoundArguments bound(signature_, device_, args, count, options);
    Frame frame(device_, bound.values(), signature_.total, state_, options.stream);
    frame.result = {};
    if (signature_.schema.outputs.empty()) {
      run(options, frame);
    } else {
      run_with_outputs(options, frame, bound.values(), returning.allocator);
    }
    if (returning.result != nullptr) {
      *returning.result = {signature_.schema.result_tag, 0, frame.result.as};
    }
  });
}

uint64_t Binding::scratch_bytes(const archload_value* args, size_t count,
                                const archload_call_options& options) const {
  return naming_the_op([&] {
    BoundArguments bound(signature_, device_, args, count, options);
    const Outputs outputs(signature_.schema, bound.values(), device_, nullptr,
                          /*needs_memory=*/false);
    return ask_scratch_bytes(
        Frame(device_, bound.values(), signature_.total, state_, options.stream));
  });
}

}  // namespace archload::host
