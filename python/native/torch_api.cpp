#include "torch_api.hpp"

#include <algorithm>

namespace archload::python {
namespace {

bool is_true(const nb::object& value) { return static_cast<bool>(nb::bool_(value)); }

}  // namespace

TorchApi::TorchApi() : requires_grad_name_(checked(PyUnicode_InternFromString("requires_grad"))) {
  const nb::object hooks = nb::module_::import_("archload._torch_hooks");
  for (const nb::handle watcher : hooks.attr("watchers")) watchers_.push_back(nb::borrow(watcher));
  is_grad_enabled_ = hooks.attr("is_grad_enabled");
  is_neg_ = hooks.attr("is_neg");
  storage_offset_ = hooks.attr("storage_offset");
  note_written_ = hooks.attr("note_written");
}

bool TorchApi::is_watched() const {
  return std::ranges::any_of(watchers_,
                             [](const nb::object& watcher) { return is_true(watcher()); });
}

bool TorchApi::is_grad_enabled() const { return is_true(is_grad_enabled_()); }

bool TorchApi::requires_grad(nb::handle tensor) const {
  return is_true(nb::getattr(tensor, requires_grad_name_));
}

bool TorchApi::is_negated(nb::handle tensor) const { return is_true(is_neg_(tensor)); }

uint64_t TorchApi::storage_offset(nb::handle tensor) const {
  return nb::cast<uint64_t>(storage_offset_(tensor));
}

void TorchApi::note_written(nb::handle value) const { note_written_(value); }

// No static with an initialiser: its lock would be held across an import, which gives up the GIL.
// Never destroyed, as that would happen after Python has gone.
const TorchApi& torch_api() {
  static const TorchApi* api = nullptr;
  if (api == nullptr) api = new TorchApi;
  return *api;
}

}  // namespace archload::python
