#include "load/shapes.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/text.hpp"
#include "load/arguments.hpp"

namespace archload::host {
namespace {

std::span<const int64_t> sizes_of(const archload_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

// Integers divide as Python's do, which evaluates the same declarations when tracing.
class Evaluator {
 public:
  Evaluator(const DeclaredOutput& output, const Schema& schema, const archload_value* args)
      : output_(output), schema_(schema), args_(args) {}

  void evaluate(OutputType& type) const {
    type.dtype = dtype();
    type.ndim = 0;
    for (const Sizes& sizes : output_.shape) {
      if (sizes.kind == Sizes::Kind::kOne) {
        append(type, sizes, number(sizes.term));
      } else if (sizes.kind == Sizes::Kind::kFromData) {
        append(type, sizes, 0);
        type.shape[type.ndim - 1] = kSizeFromData;
      } else {
        for (const int64_t size : several(sizes)) append(type, sizes, size);
      }
    }
    type.layout = output_.layout_source ? &tensor(*output_.layout_source) : nullptr;
    if (type.layout != nullptr && type.layout->ndim != type.ndim) {
      reject(
          fmt::format("'{}' has {} dimensions", name(*output_.layout_source), type.layout->ndim));
    }
  }

 private:
  archload_dtype dtype() const {
    if (!output_.dtype_source) return output_.dtype;
    const archload_value& source = value(*output_.dtype_source);
    return source.tag == ARCHLOAD_VALUE_DTYPE ? source.as.dtype
                                              : tensor(*output_.dtype_source).dtype;
  }

  void append(OutputType& type, const Sizes& sizes, int64_t size) const {
    if (size < 0) reject(fmt::format("'{}' gives the negative size {}", sizes.text, size));
    if (type.ndim == ARCHLOAD_MAX_DIMS) {
      reject(fmt::format("'{}' gives more than {} dimensions", sizes.text, int{ARCHLOAD_MAX_DIMS}));
    }
    type.shape[type.ndim++] = size;
  }

  std::span<const int64_t> several(const Sizes& sizes) const {
    if (sizes.kind == Sizes::Kind::kItemsOfList)
      return items_of<int64_t>(*value(sizes.arg).as.list);
    const archload_tensor& model = tensor(sizes.arg);
    const auto bound = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + model.ndim : axis, 0, model.ndim);
    };
    const int64_t first = bound(sizes.first_axis);
    return {model.shape + first, model.shape + std::max(first, bound(sizes.end_axis))};
  }

  int64_t number(const Term& term) const {
    switch (term.kind) {
      case Term::Kind::kNumber:
        return term.number;
      case Term::Kind::kValue:
        return term.arg.item ? item<int64_t>(term.arg) : scalar(value(term.arg));
      case Term::Kind::kSize:
        return size(term.arg, term.number);
      case Term::Kind::kNdim:
        return tensor(term.arg).ndim;
      case Term::Kind::kNumel:
        return element_count(tensor(term.arg));
      case Term::Kind::kLength:
        return value(term.arg).as.list->count;
      default:
        return combine(term.kind, number(term.operands[0]), number(term.operands[1]));
    }
  }

  int64_t combine(Term::Kind kind, int64_t a, int64_t b) const {
    int64_t result = 0;
    switch (kind) {
      case Term::Kind::kMin:
        return std::min(a, b);
      case Term::Kind::kMax:
        return std::max(a, b);
      case Term::Kind::kAdd:
        if (!__builtin_add_overflow(a, b, &result)) return result;
        break;
      case Term::Kind::kSubtract:
        if (!__builtin_sub_overflow(a, b, &result)) return result;
        break;
      case Term::Kind::kMultiply:
        if (!__builtin_mul_overflow(a, b, &result)) return result;
        break;
      default:
        if (b == 0) reject("a size is divided by 0");
        if (a != INT64_MIN || b != -1) return divide(kind, a, b);
    }
    reject("a size overflows");
  }

  static int64_t divide(Term::Kind kind, int64_t a, int64_t b) {
    const int64_t rest = a % b;
    const bool was_rounded_up = rest != 0 && (rest < 0) != (b < 0);
    if (kind == Term::Kind::kRemainder) return was_rounded_up ? rest + b : rest;
    const int64_t floor = a / b - (was_rounded_up ? 1 : 0);
    return kind == Term::Kind::kCeilDivide && rest != 0 ? floor + 1 : floor;
  }

  static int64_t scalar(const archload_value& given) {
    return given.tag == ARCHLOAD_VALUE_BOOL && given.as.integer != 0 ? 1 : given.as.integer;
  }

  int64_t element_count(const archload_tensor& counted) const {
    int64_t count = 1;
    for (const int64_t size : sizes_of(counted))
      count = combine(Term::Kind::kMultiply, count, size);
    return count;
  }

  int64_t size(const ArgReference& arg, int64_t axis) const {
    const archload_tensor& sized = tensor(arg);
    if (axis >= -sized.ndim && axis < sized.ndim) {
      return sized.shape[axis < 0 ? axis + sized.ndim : axis];
    }
    reject(fmt::format("'{}' has shape {}, with no axis {}", name(arg), shape_text(sizes_of(sized)),
                       axis));
  }

  const archload_tensor& tensor(const ArgReference& arg) const {
    return *(arg.item ? item<archload_value>(arg) : value(arg)).as.tensor;
  }

  template <class Item>
  const Item& item(const ArgReference& arg) const {
    const archload_list& list = *value(arg).as.list;
    if (*arg.item < -list.count || *arg.item >= list.count) {
      reject(fmt::format("'{}' has no item {}", name(arg), *arg.item));
    }
    return static_cast<const Item*>(list.items)[*arg.item < 0 ? *arg.item + list.count : *arg.item];
  }

  const archload_value& value(const ArgReference& arg) const {
    if (args_[arg.position].tag != ARCHLOAD_VALUE_NONE) return args_[arg.position];
    reject(fmt::format("'{}' is None", name(arg)));
  }

  const std::string& name(const ArgReference& arg) const { return schema_.args[arg.position].name; }

  [[noreturn]] void reject(const std::string& problem) const {
    throw ArgumentError(printable(fmt::format(
        "{}, so '{}' cannot be {}", problem, schema_.args[output_.position].name, output_.text())));
  }

  const DeclaredOutput& output_;
  const Schema& schema_;
  const archload_value* args_;
};

// Sorts axes from the outermost in memory. One that is broadcast or has a single element says
// nothing of the order, and keeps its place.
void sort_as_in_memory(const archload_tensor& model, std::span<int> axes) {
  const auto step = [&](int axis) {
    return model.shape[axis] > 1 ? std::abs(model.strides[axis]) : 0;
  };
  for (size_t at = 0; at < axes.size(); ++at) {
    size_t hole = at;
    for (size_t before = at; before-- > 0;) {
      if (step(axes[before]) == 0) continue;
      if (step(axes[before]) >= step(axes[hole])) break;
      std::swap(axes[before], axes[hole]);
      hole = before;
    }
  }
}

}  // namespace

bool fill_strides(const OutputType& type, int64_t* strides) {
  int axes[ARCHLOAD_MAX_DIMS];
  std::iota(axes, axes + type.ndim, 0);
  const archload_tensor* model = type.layout;
  if (model != nullptr) sort_as_in_memory(*model, {axes, static_cast<size_t>(type.ndim)});
  int64_t stride = 1;
  for (int at = type.ndim - 1; at >= 0; --at) {
    const int axis = axes[at];
    // Such a stride is never used, but kernels tell layouts apart by it.
    const bool is_free = model != nullptr && type.shape[axis] == 1 && model->shape[axis] == 1;
    strides[axis] = is_free ? std::abs(model->strides[axis]) : stride;
    if (__builtin_mul_overflow(stride, std::max<int64_t>(type.shape[axis], 1), &stride))
      return false;
  }
  return !__builtin_mul_overflow(stride, dtype_bytes(type.dtype), &stride);
}

void evaluate(const DeclaredOutput& output, const Schema& schema, const archload_value* args,
              OutputType& type) {
  Evaluator(output, schema, args).evaluate(type);
}

std::string shape_text(std::span<const int64_t> sizes) {
  Strings texts;
  for (const int64_t size : sizes)
    texts.push_back(size == kSizeFromData ? "?" : std::to_string(size));
  return "[" + join(texts, ", ") + "]";
}

}  // namespace archload::host
