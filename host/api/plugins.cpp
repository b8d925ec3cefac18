// The C API: opening plugins and calling their ops.
#include "api/boundary.hpp"
#include "api/op_list.hpp"
#include "cuda/names.hpp"
#include "load/binding.hpp"
#include "load/plugin.hpp"
#include "os/fork_safety.hpp"
#include "pytorch/registry.hpp"

using namespace archload::host;

struct archload_plugin {
  explicit archload_plugin(Request request)
      : plugin(std::make_shared<Plugin>(std::move(request))) {}

  std::shared_ptr<Plugin> plugin;  // shared with the kernels that a framework holds
  mutable os::Mutex lists_mutex;
  mutable std::map<const Loaded*, OpList> lists;  // null: the ops of every variant
};

namespace {

Plugin& plugin_of(const archload_plugin* handle) { return *required(handle, "plugin")->plugin; }

const Op& op_of(const archload_op* handle) {
  return *reinterpret_cast<const Op*>(required(handle, "op"));
}

std::optional<bool> read_switch(int32_t value) {
  return value == ARCHLOAD_FROM_ENVIRONMENT ? std::nullopt : std::optional(value > 0);
}

CallerOptions read_options(const archload_options* given) {
  const archload_options options = read_sized(given, "archload_options");
  const archload_sources sources = read_sized(options.sources, "archload_sources");
  return {.roots = to_strings(options.roots),
          .precise = options.precise > 0,
          .strict = read_switch(options.strict),
          .jit = read_switch(options.jit),
          .variant = options.variant != nullptr ? options.variant : "",
          .required_ops = to_strings(options.required_ops),
          .site_packages = to_strings(options.site_packages),
          .sources = {to_strings(sources.files), to_strings(sources.include_dirs),
                      to_strings(sources.flags), to_strings(sources.libraries)}};
}

template <class Action>
archload_status with_call_options(const archload_value* args, size_t arg_count,
                                  const archload_call_options* options, Action action) {
  return guarded([&] {
    static constexpr archload_call_options kDefaults{};
    if (args == nullptr && arg_count != 0) [[unlikely]]
      required(args, "args");
    if (options == nullptr) return action(kDefaults);
    if (options->size == sizeof *options) [[likely]]
      return action(*options);
    action(read_sized(options, "archload_call_options"));
  });
}

}  // namespace

const Request& archload::host::request_of(const archload_plugin* handle) {
  return plugin_of(handle).request();
}

archload_status archload_open(const char* name, const archload_options* options,
                              archload_plugin** plugin) {
  return guarded([&] {
    *required(plugin, "plugin") = nullptr;
    *plugin = new archload_plugin(make_request(required(name, "name"), read_options(options)));
  });
}

void archload_close(archload_plugin* plugin) { delete plugin; }

archload_status archload_available(const archload_plugin* plugin, archload_device device,
                                   int32_t* available) {
  return guarded([&] {
    const Report report = plugin_of(plugin).outcome(device, Ask::kWithoutInitIfCertain);
    *required(available, "available") = report.chosen() != nullptr ? 1 : 0;
  });
}

archload_status archload_load(const archload_plugin* plugin, archload_device device) {
  return guarded([&] { plugin_of(plugin).load(device); });
}

archload_status archload_get_report(const archload_plugin* plugin, archload_device device,
                                    archload_report** report) {
  return guarded([&] {
    *required(report, "report") = nullptr;
    *report = make_report_handle(plugin_of(plugin).report(device, Ask::kWithoutInitIfCertain));
  });
}

archload_status archload_explain(const archload_plugin* plugin, const char* gpu, const char* driver,
                                 archload_report** report) {
  return guarded([&] {
    *required(report, "report") = nullptr;
    const Target target = simulated_target(required(gpu, "gpu"), driver != nullptr ? driver : "");
    *report = make_report_handle(plugin_of(plugin).explain(target));
  });
}

archload_status archload_list_ops(const archload_plugin* plugin, archload_device device,
                                  const archload_op_info* const** ops) {
  return guarded([&] {
    const Loaded* loaded =
        device.type == ARCHLOAD_DEVICE_ANY ? nullptr : &plugin_of(plugin).load(device);
    {
      const std::lock_guard lock(required(plugin, "plugin")->lists_mutex);
      if (const auto known = plugin->lists.find(loaded); known != plugin->lists.end()) {
        *required(ops, "ops") = known->second.data();
        return;
      }
    }
    std::vector<Schema> schemas =
        loaded != nullptr ? loaded->ops() : plugin_of(plugin).declared_ops();
    const std::lock_guard lock(plugin->lists_mutex);
    *required(ops, "ops") =
        plugin->lists.try_emplace(loaded, std::move(schemas)).first->second.data();
  });
}

archload_status archload_get_op(const archload_plugin* plugin, const char* name,
                                const archload_op** op) {
  return guarded([&] {
    const Op& found = plugin_of(plugin).op(required(name, "name"));
    *required(op, "op") = reinterpret_cast<const archload_op*>(&found);
  });
}

archload_status archload_call(const archload_op* op, const archload_value* args, size_t arg_count,
                              const archload_call_options* options) {
  return with_call_options(args, arg_count, options, [&](const archload_call_options& whole) {
    op_of(op).call(args, arg_count, whole);
  });
}

archload_status archload_call_returning(const archload_op* op, const archload_value* args,
                                        size_t arg_count, const archload_call_options* options,
                                        const archload_allocator* allocator,
                                        archload_value* result) {
  return with_call_options(args, arg_count, options, [&](const archload_call_options& whole) {
    archload_allocator adjusted;
    if (allocator != nullptr && allocator->size != sizeof *allocator) {
      allocator = &(adjusted = read_sized(allocator, "archload_allocator"));
    }
    if (allocator != nullptr) required(allocator->allocate, "allocator->allocate");
    op_of(op).call(args, arg_count, whole, {allocator, result});
  });
}

archload_status archload_scratch_bytes(const archload_op* op, const archload_value* args,
                                       size_t arg_count, const archload_call_options* options,
                                       uint64_t* bytes) {
  return with_call_options(args, arg_count, options, [&](const archload_call_options& whole) {
    *required(bytes, "bytes") = op_of(op).scratch_bytes(args, arg_count, whole);
  });
}

archload_status archload_fingerprint(const archload_plugin* plugin, char** text) {
  return guarded([&] { *required(text, "text") = copy_out(plugin_of(plugin).fingerprint()); });
}

archload_status archload_register_in_pytorch(const archload_plugin* plugin,
                                             const char* name_space) {
  return guarded([&] {
    pytorch::register_kernels(required(plugin, "plugin")->plugin,
                              required(name_space, "name_space"), record_current_exception);
  });
}
