#include "bindings.hpp"

NB_MODULE(_core, module) {
  using namespace archload::python;
  // Daemon threads and PyTorch's registry rightly hold ops until the process ends.
  nb::set_leak_warnings(false);
  module.attr("version") = archload_version();
  nb::dict dtype_names;
  for (const archload::NamedDType& known : archload::kNamedDTypes)
    dtype_names[known.short_name] = known.name;
  module.attr("dtype_names") = dtype_names;
  bind_errors(module);
  bind_logging(module);
  bind_machine(module);
  bind_op(module);
  bind_plugin(module);
  bind_variants(module);
  bind_xla(module);
}
