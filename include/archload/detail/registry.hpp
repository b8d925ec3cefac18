// Turns an author's functions into the C table, and keeps exceptions inside the plugin.
#pragma once

#include <archload/detail/signature.hpp>

#ifdef ARCHLOAD_WITH_CUDA
#include <archload/plugin_cuda.hpp>
#endif

namespace archload {

// What an example's generator receives: the op's arguments, as CPU tensors that it may overwrite.
class ExampleArgs {
 public:
  ExampleArgs(const archload_frame* frame, const char* names) : frame_(frame), names_(names) {}

  MutableTensor tensor(const char* wanted) const {
    const char* name = names_;
    for (uint32_t index = 0; index < frame_->arg_count; ++index) {
      const archload_value& value = frame_->args[index];
      if (value.tag == ARCHLOAD_VALUE_TENSOR && ARCHLOAD_LIBC_(strcmp)(name, wanted) == 0) {
        return {value.as.tensor, name};
      }
      name += ARCHLOAD_LIBC_(strlen)(name) + 1;
    }
    fail(ARCHLOAD_INVALID_ARGUMENT, "the example has no tensor '%s'", wanted);
  }

 private:
  const archload_frame* frame_;
  const char* names_;
};

namespace detail {

inline archload_status report_current_exception(const archload_frame* frame) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    frame->set_error(frame, failure.message);
    return failure.status;
  } catch (const std::exception& error) {
    frame->set_error(frame, error.what());
  } catch (...) {
    frame->set_error(frame, "threw something that is not a std::exception");
  }
  return ARCHLOAD_OP_FAILED;
}

template <class Body>
archload_status guarded(const archload_frame* frame, Body body) noexcept {
  try {
    body();
    return ARCHLOAD_OK;
  } catch (...) {
    return report_current_exception(frame);
  }
}

template <class Body>
archload_status on_device(const archload_frame* frame, Body body) noexcept {
#ifdef ARCHLOAD_WITH_CUDA
  if (frame->device.type == ARCHLOAD_DEVICE_CUDA) {
    return guarded(frame, [&] {
      const DeviceGuard guard(frame->device.index);
      body();
      check_cuda(cudaGetLastError(), "launching a kernel");
    });
  }
#endif
  return guarded(frame, body);
}

template <auto kOp, const auto& kSignature>
archload_status call_op(const archload_frame* frame) noexcept {
  return on_device(frame, [frame] {
    using Result = decltype(detail::apply(kOp, kSignature, frame));
    if constexpr (kSame<Result, void>) {
      detail::apply(kOp, kSignature, frame);
    } else if constexpr (kSame<Result, double>) {
      frame->result->as.real = detail::apply(kOp, kSignature, frame);
    } else {
      frame->result->as.integer = detail::apply(kOp, kSignature, frame);
    }
  });
}

template <auto kSizer, const auto& kSignature>
archload_status call_sizer(const archload_frame* frame, uint64_t* bytes) noexcept {
  return guarded(frame, [frame, bytes] {
    *bytes = static_cast<uint64_t>(detail::apply(kSizer, kSignature, frame));
  });
}

template <auto kWhyNot, const auto& kSignature>
archload_status call_why_not(const archload_frame* frame) noexcept {
  using Result = decltype(detail::apply(kWhyNot, kSignature, frame));
  static_assert(kSame<Result, const char*>,
                "the function of ARCHLOAD_DECLINES returns const char*: a reason, or nullptr");
  const char* reason = nullptr;
  const archload_status status =
      guarded(frame, [&] { reason = detail::apply(kWhyNot, kSignature, frame); });
  if (reason == nullptr) return status;
  frame->set_error(frame, reason);
  return ARCHLOAD_DECLINED;
}

template <auto kInit>
archload_status call_init(const archload_frame* frame, void** state) noexcept {
  return on_device(frame, [frame, state] { *state = kInit(Context(frame)); });
}

template <auto kGenerator, const auto& kSignature>
archload_status call_generator(const archload_frame* frame) noexcept {
  return guarded(frame, [frame] { kGenerator(ExampleArgs(frame, kSignature.names.chars)); });
}

struct ARCHLOAD_HIDDEN_ RegisteredOp;

// Hidden, so that plugins in one process never share it, whatever they were linked with.
struct ARCHLOAD_HIDDEN_ Registry {
  RegisteredOp* newest_op;
  size_t op_count;
  archload_init_fn init;
};
ARCHLOAD_HIDDEN_ inline Registry registry{};

struct ARCHLOAD_HIDDEN_ RegisteredOp {
  RegisteredOp(const char* record, archload_op_fn call) noexcept
      : def{sizeof(archload_op_def), record, call, nullptr, nullptr, nullptr},
        older(registry.newest_op) {
    registry.newest_op = this;
    ++registry.op_count;
  }

  archload_op_def def;
  RegisteredOp* older;
  const archload_example** examples_end = &def.examples;
};

struct ARCHLOAD_HIDDEN_ RegisteredExample {
  RegisteredExample(RegisteredOp& op, const char* args, double tolerance,
                    archload_op_fn generate) noexcept
      : example{sizeof(archload_example), args, tolerance, generate, nullptr} {
    *op.examples_end = &example;
    op.examples_end = &example.next;
  }

  archload_example example;
};

ARCHLOAD_HIDDEN_ inline archload_plugin_table make_table(const char* manifest) {
  size_t index = registry.op_count;
  auto** ops = new const archload_op_def*[index + 1]();
  for (RegisteredOp* op = registry.newest_op; op != nullptr; op = op->older) {
    ops[--index] = &op->def;
  }
  return {sizeof(archload_plugin_table), ARCHLOAD_ABI_VERSION, manifest, ops, registry.init};
}

}  // namespace detail
}  // namespace archload
