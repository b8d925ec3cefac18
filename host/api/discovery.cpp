// The C API: plain libraries, and the plugins that are installed.
#include <memory>

#include "api/boundary.hpp"
#include "cuda/names.hpp"
#include "load/device_slots.hpp"
#include "load/foreign.hpp"
#include "select/listing.hpp"

using namespace archload::host;

namespace {

template <class Use>
archload_status with_request(const char* name, const archload_options* options, Use use) {
  archload_plugin* opened = nullptr;
  if (const archload_status status = archload_open(name, options, &opened)) return status;
  const std::unique_ptr<archload_plugin, decltype(&archload_close)> handle(opened, archload_close);
  return guarded([&] { use(request_of(handle.get())); });
}

}  // namespace

archload_status archload_find_variant(const char* name, const archload_options* options,
                                      archload_device device, const char* cuda, char** path) {
  return with_request(name, options, [&](const Request& request) {
    *required(path, "path") = nullptr;
    const auto version = cuda != nullptr ? std::optional(parse_cuda_version(cuda)) : std::nullopt;
    const auto report =
        std::make_shared<Report>(find_plain_library(request, canonical_device(device), version));
    if (report->chosen() == nullptr) throw SelectionError(report);
    *path = copy_out(report->chosen()->path);
  });
}

archload_status archload_list_plugins(const archload_options* options, char*** names) {
  return with_request("any", options, [&](const Request& request) {
    *required(names, "names") = nullptr;
    const Strings found = plugin_names(request);
    std::unique_ptr<char*, decltype(&archload_free_list)> list(new char*[found.size() + 1](),
                                                               archload_free_list);
    std::ranges::transform(found, list.get(), copy_out);
    *names = list.release();
  });
}

void archload_free_list(char** names) {
  for (char** name = names; name != nullptr && *name != nullptr; ++name) archload_free(*name);
  delete[] names;
}
