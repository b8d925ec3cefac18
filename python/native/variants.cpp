// What is behind archload.import_variant, find_variant and list_plugins.
#include "bindings.hpp"

namespace archload::python {
namespace {

// The host logs while it finds the driver and the GPUs, with its locks held. That is done once.
void meet_the_driver(Device device) {
  const WithoutGil released;
  char* path = nullptr;
  archload_find_cuda_library("driver", nullptr, &path, nullptr);
  archload_free(path);
  int32_t count = 0;
  if (device.type != ARCHLOAD_DEVICE_CPU) archload_gpu_count(&count);
}

nb::object load_python_module(const Plugin& plugin, nb::handle pair, nb::handle suffixes,
                              nb::handle normal_import, nb::handle imported) {
  const Device device = to_device(pair);
  const std::vector<std::string> suffix_texts = to_texts(suffixes);
  std::vector<const char*> suffix_list(suffix_texts.size() + 1);
  for (size_t index = 0; index < suffix_texts.size(); ++index) {
    suffix_list[index] = suffix_texts[index].c_str();
  }
  const std::string normal_path = to_text(normal_import);
  const std::string imported_path = to_text(imported);
  const archload_python_options options{sizeof options, suffix_list.data(), normal_path.c_str(),
                                        imported_path.c_str()};
  meet_the_driver(device);
  // With the GIL, as in any import: a module's static initialisers may count on it.
  archload_report* report = nullptr;
  throw_if_failed(archload_load_python_module(plugin.handle(), device, &options, &report));
  return from_report(Report(report));
}

nb::object choose_file(nb::handle name, nb::handle roots, nb::handle site_packages, bool precise,
                       nb::handle strict, nb::handle variant, nb::handle pair, nb::handle cuda) {
  Options options;
  options.roots = to_texts(roots);
  options.site_packages = to_texts(site_packages);
  options.precise = precise;
  if (!strict.is_none()) options.strict = nb::cast<bool>(strict);
  options.variant = to_text(variant);
  const std::string first_root = options.roots.at(0);
  const std::string stem = to_text(name);
  const std::string version = to_text(cuda);
  const Device device = to_device(pair);
  std::string path;
  {
    const WithoutGil released;
    path = find_variant(stem, first_root, device, version, options);
  }
  return from_text(path);
}

nb::list list_names(nb::handle roots) {
  Options options;
  options.roots = to_texts(roots);
  std::vector<std::string> found;
  {
    const WithoutGil released;
    found = list_plugins(options);
  }
  nb::list names;
  for (const std::string& name : found) names.append(from_text(name));
  return names;
}

}  // namespace

void bind_variants(nb::module_& module) {
  module.def("load_python_module", load_python_module);
  module.def("find_variant", choose_file, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def("list_plugins", list_names);
}

}  // namespace archload::python
