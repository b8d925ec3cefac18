#include "tensor_type.hpp"

#include <unordered_map>

namespace archload::python {
namespace {

const DLPackExchangeAPI* find_exchange_api(nb::handle type) {
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* api = static_cast<const DLPackExchangeAPIHeader*>(
      PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  while (api != nullptr && api->version.major != DLPACK_MAJOR_VERSION) api = api->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI*>(api);
}

std::optional<TensorType> study(nb::handle object) {
  const nb::handle type = object.type();
  const DLPackExchangeAPI* api = find_exchange_api(type);
  if (api == nullptr && !nb::hasattr(type, "__dlpack__")) return std::nullopt;
  const nb::object frameworks = nb::module_::import_("archload._frameworks");
  if (nb::cast<bool>(frameworks.attr("is_numpy_scalar")(object))) return std::nullopt;
  const nb::object framework = frameworks.attr("of")(type);
  const auto flag = [&](const char* name) { return nb::cast<bool>(framework.attr(name)); };
  const nb::object getters = framework.attr("torch_getters")(object);
  return TensorType{
      .type = nb::borrow(type),
      .framework = framework,
      .api = api,
      .lends = api != nullptr && api->dltensor_from_py_object_no_sync != nullptr &&
               flag("always_writable"),
      .immutable = flag("immutable"),
      .is_torch = flag("is_torch"),
      .is_stand_in = flag("is_stand_in"),
      .has_torch_function = flag("has_torch_function"),
      .torch_getters = getters.is_none() ? std::nullopt : std::optional(TorchGetters(getters))};
}

}  // namespace

const TensorType* tensor_type_of(nb::handle object) {
  static const TensorType* latest = nullptr;
  const nb::handle type = object.type();
  if (latest != nullptr && latest->type.is(type)) return latest;

  // Never destroyed, as that would happen after Python has gone.
  static auto& known = *new std::unordered_map<PyObject*, TensorType>();
  auto found = known.find(type.ptr());
  if (found == known.end()) {
    std::optional<TensorType> studied = study(object);
    if (!studied) return nullptr;
    found = known.try_emplace(type.ptr(), std::move(*studied)).first;
  }
  latest = &found->second;
  return latest;
}

}  // namespace archload::python
