// The plugin authors' C++ layer.
//
//   void scale(const archload::Context& call, archload::MutableTensor out, archload::Tensor input,
//              double factor) { ... }
//
//   ARCHLOAD_PLUGIN(my_ops, "1.0")
//   ARCHLOAD_OP(scale, "out, input, factor=2")
//   ARCHLOAD_EXAMPLE(scale, "out=f32[64,128], input=f32[64,128]", 1e-6)
#pragma once

#include <archload/detail/registry.hpp>
#include <archload/plugin_args.hpp>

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

// Makes `void op(const Context&, ...)` an op. `args` names the parameters after the context, with
// defaults as Python spells them: "out, input, eps=1e-6, mode='fast', bias=None".
#define ARCHLOAD_OP(op, args)                                                                   \
  static constexpr auto archload_signature_##op =                                               \
      ::archload::detail::make_signature(&op, #op, args);                                       \
  static_assert(archload_signature_##op.name_count == archload_signature_##op.param_count,      \
                "ARCHLOAD_OP(" #op ", ...) must name each parameter that follows the Context"); \
  ARCHLOAD_IN_MANIFEST static constexpr auto archload_record_##op =                             \
      archload_signature_##op.record;                                                           \
  static ::archload::detail::RegisteredOp archload_op_##op(                                     \
      archload_record_##op.chars, ::archload::detail::call_op<&op, archload_signature_##op>);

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
