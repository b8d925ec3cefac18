// The plugin authors' C++ layer.
//
//   void scale(const archload::Context& call, archload::Tensor input, double factor,
//              archload::MutableTensor out) { ... }
//
//   ARCHLOAD_PLUGIN(my_ops, "1.0")
//   ARCHLOAD_OP(scale, "input, factor=2, out")
//   ARCHLOAD_RETURNS(scale, "out = like(input)")
//   ARCHLOAD_EXAMPLE(scale, "input=f32[64,128]", 1e-6)
#pragma once

#include <archload/detail/declarations.hpp>
#include <archload/detail/registry.hpp>
#include <archload/plugin_args.hpp>
#include <archload/plugin_helpers.hpp>

// Once in a plugin, outside any namespace. `name` is the one that applications open.
#define ARCHLOAD_PLUGIN(name, version)                                                       \
  ARCHLOAD_DECLARE_MANIFEST(archload_manifest, #name, version);                              \
  extern "C" const archload_plugin_table* archload_plugin_entry(uint32_t host_abi_version) { \
    if (host_abi_version < ARCHLOAD_ABI_VERSION) return nullptr;                             \
    try {                                                                                    \
      static const auto table = ::archload::detail::make_table(                              \
          archload_manifest, ARCHLOAD_ABI_VERSION, host_abi_version);                        \
      return &table;                                                                         \
    } catch (...) {                                                                          \
      return nullptr;                                                                        \
    }                                                                                        \
  }

// Makes `op(const Context&, ...)` an op. `args` names the parameters after the context, with
// defaults as Python spells them: "input, eps=1e-6, *, mode='fast', bias=None, out".
#define ARCHLOAD_OP(op, args)                                                                   \
  static constexpr auto archload_signature_##op =                                               \
      ::archload::detail::make_signature(&op, #op, args);                                       \
  static_assert(archload_signature_##op.name_count == archload_signature_##op.param_count,      \
                "ARCHLOAD_OP(" #op ", ...) must name each parameter that follows the Context"); \
  ARCHLOAD_IN_MANIFEST static constexpr auto archload_record_##op =                             \
      archload_signature_##op.record;                                                           \
  static ::archload::detail::RegisteredOp archload_op_##op(                                     \
      archload_record_##op.chars, ::archload::detail::call_op<&op, archload_signature_##op>);

// After ARCHLOAD_OP. The written tensors that callers may leave out, and get back:
// "values = input.dtype[*input.shape[:-1], k], indices = i64[*input.shape[:-1], k]".
#define ARCHLOAD_RETURNS(op, outputs)                                                             \
  static constexpr auto archload_returns_##op =                                                   \
      ::archload::detail::study_returns(archload_signature_##op, outputs);                        \
  static_assert(archload_returns_##op.outputs_are_written,                                        \
                "ARCHLOAD_RETURNS(" #op                                                           \
                "): each output must be one of the op's MutableTensor or DeferredTensor "         \
                "parameters: " outputs);                                                          \
  static_assert(archload_returns_##op.names_are_known,                                            \
                "ARCHLOAD_RETURNS(" #op                                                           \
                ") has a name that is neither one of the op's parameters nor a dtype: " outputs); \
  static_assert(archload_returns_##op.unknown_sizes_are_deferred,                                 \
                "ARCHLOAD_RETURNS(" #op                                                           \
                "): a DeferredTensor, and nothing else, has ? among its sizes: " outputs);        \
  ARCHLOAD_DECLARE_RETURNS(archload_returns_record_##op, #op, outputs);                           \
  [[maybe_unused]] static const bool archload_relies_##op = archload_op_##op.relies_on_host =     \
      archload_returns_##op.relies_on_host;

// After both ops' ARCHLOAD_OP. Each parameter of `backward` gets the value that has its name in
// `op`; grad_OUTPUT gets that output's gradient, and each grad_INPUT is one that it returns.
#define ARCHLOAD_BACKWARD(op, backward)                                                            \
  static_assert(::archload::detail::backward_names_match(archload_signature_##op,                  \
                                                         archload_signature_##backward),           \
                "ARCHLOAD_BACKWARD(" #op ", " #backward "): each parameter of " #backward          \
                " without a default must be named as one of " #op "'s, or grad_ and such a name"); \
  ARCHLOAD_DECLARE_BACKWARD(archload_backward_record_##op, #op, #backward);

// After ARCHLOAD_OP. Python's help() shows the text.
#define ARCHLOAD_DOC(op, text)                                             \
  static_assert(archload_signature_##op.param_count <= ARCHLOAD_MAX_ARGS); \
  ARCHLOAD_DECLARE_DOC(archload_doc_record_##op, #op, text);

// After ARCHLOAD_OP. The op is never called for the CPU.
#define ARCHLOAD_GPU_ONLY(op)                                                             \
  ARCHLOAD_DECLARE_GPU_ONLY(archload_gpu_only_record_##op, #op);                          \
  [[maybe_unused]] static const auto archload_gpu_only_##op = archload_op_##op.def.call = \
      ::archload::detail::call_gpu_op<&op, archload_signature_##op>;

// After ARCHLOAD_OP. `sizer` has the op's parameters and returns the bytes of scratch it needs.
#define ARCHLOAD_SCRATCH(op, sizer)                                                         \
  [[maybe_unused]] static const auto archload_scratch_##op = archload_op_##op.def.scratch = \
      ::archload::detail::call_sizer<&sizer, archload_signature_##op>;

// `State* function(const Context&)` runs once for each device. The state is never freed.
#define ARCHLOAD_INIT(function)                                                          \
  [[maybe_unused]] static const auto archload_init = ::archload::detail::registry.init = \
      ::archload::detail::call_init<&function>;

#define ARCHLOAD_JOIN_(a, b) a##b
#define ARCHLOAD_EXAMPLE_(id, op, args, tolerance, generate)                          \
  static ::archload::detail::RegisteredExample ARCHLOAD_JOIN_(archload_example_, id)( \
      archload_op_##op, args, tolerance, generate);

// After ARCHLOAD_OP, any number of times: inputs for `archload verify`. A tensor is a dtype and a
// shape, filled with random values in -1..1 or in the range that follows: "ids=i64[64]:0..100".
#define ARCHLOAD_EXAMPLE(op, args, tolerance) \
  ARCHLOAD_EXAMPLE_(__COUNTER__, op, args, tolerance, nullptr)

// The same, with `void generator(const ExampleArgs&)` to overwrite the random values.
#define ARCHLOAD_EXAMPLE_WITH(op, args, tolerance, generator) \
  ARCHLOAD_EXAMPLE_(__COUNTER__, op, args, tolerance,         \
                    (::archload::detail::call_generator<&generator, archload_signature_##op>))
