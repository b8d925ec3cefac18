#include "verify/example.hpp"

#include <cmath>
#include <map>
#include <random>

#include "base/error.hpp"
#include "load/frame.hpp"
#include "verify/elements.hpp"

namespace archload::host {
namespace {

constexpr double kMostTensorBytes = 4.0 * (1 << 30);

[[noreturn]] void reject_tensor(std::string_view text, const char* problem) {
  fail(ARCHLOAD_INVALID_ARGUMENT, "{} {}. Write a tensor like f32[64,128] or i64[8]:0..100",
       in_quotes(text), problem);
}

DType parse_dtype(std::string_view text) {
  if (const auto dtype = dtype_named(trim(text.substr(0, text.find('['))))) return *dtype;
  reject_tensor(text, "has no known dtype");
}

struct Range {
  double least;
  double most;
};

Range parse_range(std::string_view text, DType dtype) {
  const std::string_view range = trim(text.substr(text.find(']') + 1));
  const bool is_unsigned = dtype.code == ARCHLOAD_DTYPE_UINT || dtype == kBool;
  if (range.empty()) return {is_unsigned ? 0.0 : -1.0, 1.0};
  const size_t dots = range.find("..");
  if (range[0] != ':' || dots == std::string_view::npos) reject_tensor(text, "has no sound range");
  const SchemaArg bound{"bound", ARCHLOAD_VALUE_FLOAT, false, false, {}};
  const Range parsed{parse_literal(trim(range.substr(1, dots - 1)), bound).real,
                     parse_literal(trim(range.substr(dots + 2)), bound).real};
  if (parsed.least > parsed.most || !std::isfinite(parsed.most - parsed.least)) {
    reject_tensor(text, "has no sound range");
  }
  return parsed;
}

// Integers take both ends of the range.
void fill(HostTensor& tensor, Range range, std::mt19937_64& random) {
  const ElementCodec codec = codec_of(tensor.dtype);
  const bool integral = is_integral(tensor.dtype);
  const double width = range.most - range.least + (integral ? 1 : 0);
  for (size_t index = 0, count = tensor.count(); index < count; ++index) {
    const double value = range.least + width * static_cast<double>(random() >> 11) * 0x1p-53;
    codec.write(tensor.bytes.data(), index, integral ? std::floor(value) : value);
  }
}

HostTensor make_tensor(std::string_view text, std::mt19937_64& random) {
  const size_t open = text.find('[');
  const size_t close = text.find(']');
  if (close == std::string_view::npos || close < open) reject_tensor(text, "has no shape");
  HostTensor tensor{.dtype = parse_dtype(text)};
  auto bytes = static_cast<double>(dtype_bytes(tensor.dtype));
  for (const std::string& size : split_list(text.substr(open + 1, close - open - 1), ",")) {
    const std::optional<int> number = parse_number(size);
    if (!number) reject_tensor(text, "has a size that is not a number");
    tensor.shape.push_back(*number);
    bytes *= std::max(*number, 1);
  }
  if (tensor.shape.size() > ARCHLOAD_MAX_DIMS) reject_tensor(text, "has too many dimensions");
  if (bytes > kMostTensorBytes) reject_tensor(text, "is larger than 4 GiB");
  int64_t count = 1;
  for (const int64_t size : tensor.shape) count *= size;
  tensor.bytes.resize(static_cast<size_t>(count * dtype_bytes(tensor.dtype)));
  fill(tensor, parse_range(text, stored_dtype(tensor.dtype)), random);
  return tensor;
}

Argument make_argument(std::string_view text, const SchemaArg& arg, std::mt19937_64& random) {
  Argument argument{.literal = {.tag = arg.tag}};
  if (arg.tag == ARCHLOAD_VALUE_TENSOR && text != "None") {
    argument.tensors.push_back(make_tensor(text, random));
  } else if (arg.tag == ARCHLOAD_VALUE_TENSOR_LIST && text.starts_with('[') &&
             text.ends_with(']')) {
    for (const std::string_view item : split_arguments(text.substr(1, text.size() - 2))) {
      argument.tensors.push_back(make_tensor(item, random));
    }
  } else {
    argument.literal = parse_literal(text, arg);
  }
  return argument;
}

std::map<std::string, std::string_view> parse_assignments(const Schema& schema, const char* text) {
  std::map<std::string, std::string_view> given;
  for (const std::string_view piece : split_arguments(text != nullptr ? text : "")) {
    const size_t equals = piece.find('=');
    const std::string name(trim(piece.substr(0, equals)));
    if (equals == std::string_view::npos || !schema.position_of(name) ||
        !given.emplace(name, trim(piece.substr(equals + 1))).second) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} is not name=value for a further argument of {}",
           in_quotes(piece), schema.text);
    }
  }
  return given;
}

void run_generator(archload_op_fn generate, Arguments& arguments) {
  const Values values(arguments, cpu(), [](HostTensor& tensor) { return tensor.bytes.data(); });
  const Frame frame(cpu(), values.data(), values.size(), nullptr, nullptr);
  const archload_status status = generate(&frame.raw);
  if (status != ARCHLOAD_OK) fail(status, "its generator failed: {}", frame.error(status));
}

}  // namespace

size_t HostTensor::count() const {
  return bytes.size() / static_cast<size_t>(dtype_bytes(stored_dtype(dtype)));
}

Arguments make_arguments(const Schema& schema, const archload_example& example) {
  const auto given = parse_assignments(schema, example.args);
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable
  Arguments arguments;
  for (const SchemaArg& arg : schema.args) {
    const auto text = given.find(arg.name);
    if (text != given.end()) {
      arguments.push_back(make_argument(text->second, arg, random));
    } else if (arg.default_value || schema.output_at(arguments.size()) != nullptr) {
      arguments.push_back({arg.default_value.value_or(Literal{})});
    } else {
      fail(ARCHLOAD_INVALID_ARGUMENT, "it gives no '{}'", arg.name);
    }
  }
  if (example.generate != nullptr) run_generator(example.generate, arguments);
  return arguments;
}

Values::Values(Arguments& arguments, archload_device device,
               const std::function<void*(HostTensor&)>& place) {
  for (Argument& argument : arguments) {
    std::vector<archload_value>& items = items_.emplace_back();
    for (HostTensor& tensor : argument.tensors)
      items.push_back(describe(tensor, place(tensor), device));
    archload_list& list = lists_.emplace_back();
    const uint32_t tag = argument.literal.tag;
    values_.push_back(tag == ARCHLOAD_VALUE_TENSOR ? items[0] : argument.literal.value(list));
    if (tag == ARCHLOAD_VALUE_TENSOR_LIST) list = {std::ssize(items), items.data()};
  }
}

archload_value Values::describe(const HostTensor& tensor, void* address, archload_device device) {
  std::vector<int64_t>& strides = strides_.emplace_back(tensor.shape.size(), 1);
  for (size_t axis = strides.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * tensor.shape[axis - 1];
  }
  tensors_.push_back({address, device, static_cast<int32_t>(strides.size()), tensor.dtype,
                      tensor.shape.data(), strides.data(), 0});
  return {ARCHLOAD_VALUE_TENSOR, 0, {.tensor = &tensors_.back()}};
}

}  // namespace archload::host
