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

#include <archload/detail/registry.hpp>
#include <archload/plugin_args.hpp>
#include <archload/plugin_helpers.hpp>
#include <archload/random.hpp>

// Once in a plugin, outside any namespace. `name` is the one that applications open.
#define ARCHLOAD_PLUGIN(name, version)                                                       \
  ARCHLOAD_DECLARE_MANIFEST(archload_manifest, #name, version);                              \
  extern "C" const archload_plugin_table* archload_plugin_entry(uint32_t host_abi_version) { \
    if (host_abi_version < ARCHLOAD_ABI_VERSION) return nullptr;                             \
    try {                                                                                    \
      static const auto table = ::archload::detail::make_table(archload_manifest);           \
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

// The declarations below follow their op's ARCHLOAD_OP. The host reads their text.
#define ARCHLOAD_RECORD_(key, op, value)                                   \
  static_assert(archload_signature_##op.param_count <= ARCHLOAD_MAX_ARGS); \
  ARCHLOAD_DECLARE(archload_##key##_record_##op, #key, #op, value);

// The written tensors that callers may leave out, and get back:
// "values = input.dtype[*input.shape[:-1], k], indices = i64[*input.shape[:-1], k]".
#define ARCHLOAD_RETURNS(op, outputs) ARCHLOAD_RECORD_(returns, op, outputs)

// Each parameter of `backward_op` gets the value that has its name in `op`; grad_OUTPUT gets that
// output's gradient, and each grad_INPUT is one that it returns.
#define ARCHLOAD_BACKWARD(op, backward_op)                                          \
  static_assert(archload_signature_##backward_op.param_count <= ARCHLOAD_MAX_ARGS); \
  ARCHLOAD_RECORD_(backward, op, #backward_op)

// This backward op takes gradients as they come, so none is copied into its output's layout.
#define ARCHLOAD_ANY_STRIDES(op) ARCHLOAD_RECORD_(any_strides, op, "")

// What tensors are cast to under a framework's autocast: "x = autocast, weight = f32".
#define ARCHLOAD_AUTOCAST(op, casts) ARCHLOAD_RECORD_(autocast, op, casts)

// The op draws random numbers. Its `Tensor seed`, if left out, comes from the framework's
// generator.
#define ARCHLOAD_RANDOM(op) ARCHLOAD_RECORD_(random, op, "")

// The op keeps state, prints or checks, so a compiler must keep every call, in order.
#define ARCHLOAD_SIDE_EFFECTS(op) ARCHLOAD_RECORD_(side_effects, op, "")

// Equal calls can give different bits. A framework that is told to be deterministic sets the op's
// `bool deterministic`, or refuses the call if there is none.
#define ARCHLOAD_NONDETERMINISTIC(op) ARCHLOAD_RECORD_(nondeterministic, op, "")

// Python's help() shows the text.
#define ARCHLOAD_DOC(op, text) ARCHLOAD_RECORD_(doc, op, text)

// The op is never called for the CPU.
#define ARCHLOAD_GPU_ONLY(op) ARCHLOAD_RECORD_(gpu_only, op, "")

// `sizer` has the op's parameters and returns the bytes of scratch it needs.
#define ARCHLOAD_SCRATCH(op, sizer)                                                         \
  [[maybe_unused]] static const auto archload_scratch_##op = archload_op_##op.def.scratch = \
      ::archload::detail::call_sizer<&sizer, archload_signature_##op>;

// `why_not` has the op's parameters, and is asked before each call. It returns nullptr, or a reason
// such as "k is no multiple of 64". Then the next variant that has the op gets the call.
#define ARCHLOAD_DECLINES(op, why_not)                                                      \
  ARCHLOAD_RECORD_(declines, op, "")                                                        \
  [[maybe_unused]] static const auto archload_accepts_##op = archload_op_##op.def.accepts = \
      ::archload::detail::call_why_not<&why_not, archload_signature_##op>;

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
