#include "load/binding.hpp"

#include "cuda/devices.hpp"
#include "load/outputs.hpp"
#include "load/sized.hpp"
#include "load/variant.hpp"

namespace archload::host {

Binding::Binding(std::string name, const std::vector<Provider>& providers, archload_device device,
                 std::string why_no_more)
    : device_(device),
      state_(providers[0].state),
      signature_(*providers[0].schema),
      name_(std::move(name)),
      why_no_more_(std::move(why_no_more)) {
  for (const auto& [variant, schema, state, path] : providers) {
    const archload_op_def& op = variant->definition(*schema);
    if (!schema->unreadable.empty()) {
      fail_with(ARCHLOAD_UNUSABLE,
                fmt::format("needs a newer archload than {}, or is declared wrongly: {}",
                            ARCHLOAD_VERSION_TEXT, schema->unreadable));
    }
    if (sets_unknown_field(op)) {
      fail_with(ARCHLOAD_UNUSABLE,
                fmt::format("needs a newer archload than {}: its definition has unknown fields",
                            ARCHLOAD_VERSION_TEXT));
    }
    if (schema->gpu_only && device.type == ARCHLOAD_DEVICE_CPU) {
      fail_with(ARCHLOAD_NO_CPU_CODE,
                "has GPU code only, and was called for the CPU. Move its tensors to a GPU");
    }
    providers_.push_back({accepts_of(op), op.scratch, op.call, state, path});
  }
  const Functions& first = providers_[0];
  if (first.accepts == nullptr && first.scratch == nullptr) plain_call_ = first.call;
}

void Binding::fail_with(archload_status status, const std::string& problem) const {
  const std::string message = name_.empty() ? problem : name_ + ": " + problem;
  if (status == ARCHLOAD_NO_CPU_CODE) throw NoCpuCode(message);
  if (status == ARCHLOAD_DECLINED) throw Declined(message);
  throw HostError(status, message);
}

void Binding::fail_in_plugin(const Frame& frame, archload_status status) const {
  const bool kept = status == ARCHLOAD_INVALID_ARGUMENT || status == ARCHLOAD_OUT_OF_MEMORY ||
                    (status == ARCHLOAD_NO_CPU_CODE && device_.type == ARCHLOAD_DEVICE_CPU);
  fail_with(kept ? status : ARCHLOAD_OP_FAILED, frame.error(status));
}

bool Binding::is_accepted(const Functions& provider, Frame& frame) const {
  frame.clear_error();
  frame.raw.state = provider.state;
  const archload_status status =
      provider.accepts != nullptr ? provider.accepts(&frame.raw) : ARCHLOAD_OK;
  if (status != ARCHLOAD_OK && status != ARCHLOAD_DECLINED) fail_in_plugin(frame, status);
  return status == ARCHLOAD_OK;
}

// Each is asked again, so that a call which someone takes never pays for keeping the reasons.
void Binding::fail_as_declined(Frame& frame) const {
  Strings reasons;
  for (const Functions& provider : providers_) {
    is_accepted(provider, frame);
    std::string reason = frame.error(ARCHLOAD_DECLINED);
    if (reason.ends_with('.')) reason.pop_back();
    reasons.push_back(fmt::format("{} declines the call: {}.", printable(provider.path), reason));
  }
  fail_with(ARCHLOAD_DECLINED, std::string(trim(join(reasons, " ") + why_no_more_)));
}

const Binding::Functions& Binding::first_to_accept(Frame& frame) const {
  for (const Functions& provider : providers_) {
    if (is_accepted(provider, frame)) return provider;
  }
  fail_as_declined(frame);
}

archload_op_fn Binding::prepare(const archload_call_options& options, Frame& frame) const {
  const Functions& provider = first_to_accept(frame);
  if (provider.scratch != nullptr)
    supply_scratch(ask_scratch_bytes(provider, frame), options, frame);
  return provider.call;
}

uint64_t Binding::ask_scratch_bytes(const Functions& provider, const Frame& frame) const {
  uint64_t bytes = 0;
  const archload_status status =
      provider.scratch != nullptr ? provider.scratch(&frame.raw, &bytes) : ARCHLOAD_OK;
  if (status != ARCHLOAD_OK) fail_in_plugin(frame, status);
  return bytes;
}

void Binding::supply_scratch(uint64_t needed, const archload_call_options& options,
                             Frame& frame) const {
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
  const archload_op_fn function = plain_call_ != nullptr ? plain_call_ : prepare(options, frame);
  frame.outputs = &outputs;
  const archload_status status = function(&frame.raw);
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
    Frame frame(device_, bound.values(), signature_.total, state_, options.stream);
    const Functions* provider = &first_to_accept(frame);
    uint64_t most = ask_scratch_bytes(*provider, frame);
    // The real call's tensors may lie at addresses for which it is declined after all.
    while (provider++ != &providers_.back()) {
      try {
        if (is_accepted(*provider, frame))
          most = std::max(most, ask_scratch_bytes(*provider, frame));
      } catch (const HostError&) {
        continue;  // that one would refuse the call, whatever its scratch
      }
    }
    return most;
  });
}

}  // namespace archload::host
