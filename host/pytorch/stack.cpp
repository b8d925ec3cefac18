#include "pytorch/stack.hpp"

#include <bit>

#include "load/arguments.hpp"

namespace archload::host::pytorch {
namespace {

void* pointer_in(Word word) { return std::bit_cast<void*>(word); }

template <class Visit>
void for_each_item(const Shim& shim, void* list, Visit visit) {
  size_t size = 0;
  shim.list_size(list, &size);
  for (size_t index = 0; index < size; ++index) {
    Word item = 0;
    shim.list_item(list, index, &item);
    visit(item);
  }
}

}  // namespace

StackArguments::StackArguments(const Form& form, const Word* stack) : form_(form) {
  for (size_t position = 0; position < form.op->args.size(); ++position) {
    Taken& taken = taken_[position] = {!form.is_passed(position), 0};
    if (taken.is_none) continue;
    taken.word = *stack++;
    if (!form.op->args[position].optional) continue;
    const std::unique_ptr<Word> boxed(static_cast<Word*>(pointer_in(taken.word)));
    taken = {boxed == nullptr, boxed != nullptr ? *boxed : 0};
  }
  if (form.takes_floats) floats_.reset(pointer_in(*stack++));
  if (form.takes_order) order_.reset(pointer_in(*stack++));
  if (form.takes_device) device_ = *stack;
}

StackArguments::~StackArguments() {
  for (size_t position = 0; position < form_.op->args.size(); ++position) {
    if (taken_[position].is_none) continue;
    void* owned = pointer_in(taken_[position].word);
    const uint32_t tag = form_.op->args[position].tag;
    if (tag == ARCHLOAD_VALUE_TENSOR) shim_.delete_tensor(owned);
    if (tag == ARCHLOAD_VALUE_STRING) shim_.delete_string(owned);
    if (tag == ARCHLOAD_VALUE_TENSOR_LIST) {
      for_each_item(shim_, owned, [&](Word item) { shim_.delete_tensor(pointer_in(item)); });
    }
    if (tag >= ARCHLOAD_VALUE_INT_LIST) shim_.delete_list(owned);
  }
}

const archload_value* StackArguments::convert() {
  if (form_.takes_device) {
    named_device_ =
        shim_.device_of(static_cast<int32_t>(device_ >> 32), static_cast<int32_t>(device_));
  }
  if (floats_) read_floats();
  for (size_t position = 0; position < form_.op->args.size(); ++position) try {
      values_[position] = taken_[position].is_none ? archload_value{} : convert_value(position);
    } catch (const ArgumentError& error) {
      throw ArgumentError(
          fmt::format("'{}' cannot be passed: {}", form_.op->args[position].name, error.what()));
    }
  return values_;
}

void StackArguments::read_floats() {
  archload_tensor floats = shim_.describe(floats_.get(), false);
  if (floats.dtype != kFloat64 || floats.ndim != 1) {
    throw ArgumentError("its floats must be a float64 vector");
  }
  // For CUDA graphs, Inductor moves a graph's numbers to the GPU, whoever is to read them.
  const int64_t dense = 1;
  if (floats.device != cpu() || floats.strides[0] != dense) {
    floats.device = cpu();
    floats.strides = &dense;
    OwnedTensor fetched = shim_.allocate(floats);
    if (!fetched || shim_.copy(fetched.get(), floats_.get(), 0) != 0) {
      throw ArgumentError("its floats cannot be copied to the CPU");
    }
    floats_ = std::move(fetched);
    floats = shim_.describe(floats_.get(), false);
  }
  floats_left_ = {static_cast<const double*>(floats.data), static_cast<size_t>(floats.shape[0])};
}

archload_value StackArguments::convert_value(size_t position) {
  const SchemaArg& arg = form_.op->args[position];
  const Word word = taken_[position].word;
  archload_value value{arg.tag, 0, {static_cast<int64_t>(word)}};
  switch (arg.tag) {
    case ARCHLOAD_VALUE_BOOL:
    case ARCHLOAD_VALUE_INT:
      return value;
    case ARCHLOAD_VALUE_FLOAT:
      value.as.real = next_float(word);
      return value;
    case ARCHLOAD_VALUE_STRING:
      shim_.string_text(pointer_in(word), &value.as.string);
      return value;
    case ARCHLOAD_VALUE_DTYPE:
      value.as.dtype = shim_.dtype_of(static_cast<int32_t>(word));
      return value;
    case ARCHLOAD_VALUE_TENSOR:
      value.as.tensor = &(tensors_[position] = shim_.describe(pointer_in(word), arg.written));
      return value;
    default:
      return convert_list(arg, pointer_in(word));
  }
}

archload_value StackArguments::convert_list(const SchemaArg& arg, void* list) {
  List& copy = lists_.emplace_front();
  if (arg.tag == ARCHLOAD_VALUE_INT_LIST) {
    for_each_item(shim_, list,
                  [&](Word item) { copy.integers.push_back(static_cast<int64_t>(item)); });
    copy.raw = {std::ssize(copy.integers), copy.integers.data()};
  } else if (arg.tag == ARCHLOAD_VALUE_FLOAT_LIST) {
    for_each_item(shim_, list, [&](Word item) { copy.reals.push_back(next_float(item)); });
    copy.raw = {std::ssize(copy.reals), copy.reals.data()};
  } else {
    for_each_item(shim_, list, [&](Word item) {
      copy.tensors.push_back(shim_.describe(pointer_in(item), arg.written));
    });
    for (const archload_tensor& tensor : copy.tensors) {
      copy.values.push_back({ARCHLOAD_VALUE_TENSOR, 0, {.tensor = &tensor}});
    }
    copy.raw = {std::ssize(copy.values), copy.values.data()};
  }
  return {arg.tag, 0, {.list = &copy.raw}};
}

double StackArguments::next_float(Word word) {
  if (!floats_) return std::bit_cast<double>(word);
  if (floats_left_.empty()) throw ArgumentError("the tensor of floats has no value for it");
  const double value = floats_left_.front();
  floats_left_ = floats_left_.subspan(1);
  return value;
}

}  // namespace archload::host::pytorch
