// _core.Plugin, which archload.Plugin wraps.
#include "bindings.hpp"

namespace archload::python {
namespace {

std::optional<bool> to_switch(nb::handle value) {
  return value.is_none() ? std::nullopt : std::optional(nb::cast<bool>(value));
}

Options to_options(const nb::dict& given) {
  return {.roots = to_texts(given["roots"]),
          .precise = nb::cast<bool>(given["precise"]),
          .strict = to_switch(given["strict"]),
          .jit = to_switch(given["jit"]),
          .variant = to_text(given["variant"]),
          .required_ops = to_texts(given["required_ops"]),
          .site_packages = to_texts(given["site_packages"]),
          .sources = {to_texts(given["sources"]), to_texts(given["include_dirs"]),
                      to_texts(given["flags"]), to_texts(given["libraries"])}};
}

void open_plugin(Plugin* self, nb::handle name, const nb::dict& given) {
  const std::string text = to_text(name);
  const Options options = to_options(given);
  new (self) Plugin(without_gil([&] { return open(text, options); }));
}

template <class Number>
nb::list from_list(const archload_list& list) {
  nb::list numbers;
  for (int64_t at = 0; at < list.count; ++at)
    numbers.append(static_cast<const Number*>(list.items)[at]);
  return numbers;
}

nb::object from_default(const archload_value* value) {
  switch (value != nullptr ? value->tag : uint32_t{ARCHLOAD_VALUE_NONE}) {
    case ARCHLOAD_VALUE_BOOL:
      return nb::bool_(value->as.integer != 0);
    case ARCHLOAD_VALUE_INT:
      return nb::int_(value->as.integer);
    case ARCHLOAD_VALUE_FLOAT:
      return nb::float_(value->as.real);
    case ARCHLOAD_VALUE_STRING:
      return from_text(value->as.string);
    case ARCHLOAD_VALUE_DTYPE:
      return nb::str(dtype_name(value->as.dtype));
    case ARCHLOAD_VALUE_FLOAT_LIST:
      return from_list<double>(*value->as.list);
    case ARCHLOAD_VALUE_INT_LIST:
    case ARCHLOAD_VALUE_TENSOR_LIST:  // which is empty
      return from_list<int64_t>(*value->as.list);
    default:
      return nb::none();
  }
}

nb::list from_args(const archload_arg_info* const* next) {
  nb::list args;
  for (; *next != nullptr; ++next) {
    const archload_arg_info& arg = **next;
    args.append(nb::make_tuple(arg.name, arg.tag, arg.written != 0, arg.optional != 0,
                               arg.default_value == nullptr, from_default(arg.default_value),
                               arg.keyword_only != 0));
  }
  return args;
}

nb::list from_outputs(const archload_output_info* const* next) {
  nb::list outputs;
  for (; *next != nullptr; ++next) {
    const archload_output_info& output = **next;
    outputs.append(nb::make_tuple(output.position, from_text(output.dtype), from_text(output.shape),
                                  output.condition, output.by_default != 0));
  }
  return outputs;
}

nb::list list_ops(const Plugin& plugin, nb::handle pair) {
  const Device device = to_device(pair);
  const archload_op_info* const* op = nullptr;
  throw_if_failed(without_gil([&] { return archload_list_ops(plugin.handle(), device, &op); }));
  nb::list ops;
  for (; *op != nullptr; ++op) {
    const archload_op_info& info = **op;
    ops.append(nb::make_tuple(info.name, from_text(info.schema), from_args(info.args),
                              from_outputs(info.outputs), info.result_tag, info.gpu_only != 0,
                              info.backward, from_text(info.doc), from_text(info.unreadable),
                              info.random != 0, info.nondeterministic != 0, info.parsed));
  }
  return ops;
}

std::string fingerprint(const Plugin& plugin) {
  char* text = nullptr;
  throw_if_failed(without_gil([&] { return archload_fingerprint(plugin.handle(), &text); }));
  return detail::take_string(text);
}

template <auto kMethod>
auto for_device(const Plugin& plugin, nb::handle pair) {
  const Device device = to_device(pair);
  return without_gil([&] { return (plugin.*kMethod)(device); });
}

}  // namespace

void bind_plugin(nb::module_& module) {
  nb::class_<Plugin>(module, "Plugin")
      .def("__init__", open_plugin)
      .def("available", for_device<&Plugin::available>)
      .def("load", for_device<&Plugin::load>)
      .def("list_ops", list_ops)
      .def("fingerprint", [](const Plugin& plugin) { return from_text(fingerprint(plugin)); })
      .def("register_in_pytorch",
           [](const Plugin& plugin, nb::handle name_space) {
             const std::string text = to_text(name_space);
             without_gil([&] { plugin.register_in_pytorch(text); });
           })
      .def("report",
           [](const Plugin& plugin, nb::handle pair) {
             return from_report(for_device<&Plugin::report>(plugin, pair));
           })
      .def("explain", [](const Plugin& plugin, nb::handle gpu, nb::handle driver) {
        const std::string gpu_text = to_text(gpu);
        const std::string driver_text = to_text(driver);
        return from_report(without_gil([&] { return plugin.explain(gpu_text, driver_text); }));
      });
}

}  // namespace archload::python
