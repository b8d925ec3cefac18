#include "instance.hpp"

#include <algorithm>
#include <archload/floats.hpp>
#include <cstring>

namespace ops_test {
namespace {

// A NaN in every floating-point format, so that nothing unwritten passes for a result.
constexpr char kPattern = '\xff';

template <class Function>
auto with_type(DType dtype, Function function) {
  if (dtype == archload::kFloat16) return function(archload::Float16{});
  if (dtype == archload::kBFloat16) return function(archload::BFloat16{});
  if (dtype == archload::kFloat8E4M3) return function(archload::Float8E4M3{});
  if (dtype == archload::kFloat32) return function(float{});
  if (dtype == archload::kInt8) return function(int8_t{});
  if (dtype == archload::kInt32) return function(int32_t{});
  if (dtype == archload::kInt64) return function(int64_t{});
  return function(double{});
}

// Calls `visit(index, byte offset in the storage)` for each element in row-major order.
template <class Visit>
void for_each_element(const Arg& tensor, Visit visit) {
  const int64_t count = tensor.count();
  const int64_t bytes = archload::dtype_bytes(tensor.dtype);
  Shape place(tensor.shape.size());
  int64_t offset = tensor.offset;
  for (int64_t index = 0; index < count; ++index) {
    visit(index, offset * bytes);
    for (size_t axis = place.size(); axis-- > 0;) {
      offset += tensor.strides[axis];
      if (++place[axis] < tensor.shape[axis]) break;
      offset -= tensor.strides[axis] * tensor.shape[axis];
      place[axis] = 0;
    }
  }
}

void write_values(const Arg& tensor, std::vector<char>& image, int64_t guard_bytes) {
  int64_t end = tensor.offset + 1;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    end +=
        std::max<int64_t>(tensor.strides[axis], 0) * std::max<int64_t>(tensor.shape[axis] - 1, 0);
  }
  const size_t bytes = end * archload::dtype_bytes(tensor.dtype) + guard_bytes;
  image.resize(std::max(image.size(), bytes), kPattern);
  if (tensor.values.empty()) return;
  with_type(tensor.dtype, [&]<class T>(T) {
    for_each_element(tensor, [&](int64_t index, int64_t offset) {
      const auto value = static_cast<T>(tensor.values.at(index));
      std::memcpy(&image[offset], &value, sizeof value);
    });
  });
}

}  // namespace

double rounded(DType dtype, double value) {
  return with_type(dtype, [&]<class T>(T) { return static_cast<double>(static_cast<T>(value)); });
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

int64_t Arg::count() const {
  int64_t product = 1;
  for (const int64_t size : shape) product *= size;
  return product;
}

void Arg::assign(const Values& wanted) {
  values = wanted;
  for (double& value : values) value = rounded(dtype, value);
}

const Arg& Instance::operator[](const std::string& name) const {
  const auto found = std::ranges::find(args, name, &Arg::name);
  if (found == args.end()) throw std::out_of_range(op + " has no argument " + name);
  return *found;
}

Arg& Instance::operator[](const std::string& name) {
  return const_cast<Arg&>(std::as_const(*this)[name]);
}

bool Instance::has(const std::string& name) const {
  return std::ranges::find(args, name, &Arg::name) != args.end();
}

void Instance::put(Arg tensor) {
  Arg& old = (*this)[tensor.name];
  tensor.written = old.written;
  old = std::move(tensor);
}

std::vector<char> image_of(const Arg& tensor) {
  std::vector<char> image;
  write_values(tensor, image, 0);
  return image;
}

void read_results(Arg& tensor, const std::vector<char>& image) {
  tensor.results.resize(tensor.count());
  with_type(tensor.dtype, [&]<class T>(T value) {
    for_each_element(tensor, [&](int64_t index, int64_t offset) {
      std::memcpy(&value, &image[offset], sizeof value);
      tensor.results[index] = static_cast<double>(value);
    });
  });
}

void call(const Backend& backend, const Instance& instance,
          const std::vector<archload::TensorView>& views, void* stream) {
  std::vector<archload_value> values;
  values.reserve(instance.args.size());
  auto view = views.begin();
  for (const Arg& arg : instance.args) {
    values.push_back(arg.is_tensor ? archload::to_value(*view++) : arg.scalar);
  }
  archload_call_options options{};
  options.size = sizeof options;
  options.stream = stream;
  const archload::Op op = backend.plugin().op(instance.op);
  archload::throw_if_failed(archload_call(op.handle(), values.data(), values.size(), &options));
}

Staged::Staged(Backend backend, Instance instance)
    : backend_(std::move(backend)), instance_(std::move(instance)) {
  for (const Arg& arg : instance_.args) {
    if (arg.is_tensor) write_values(arg, storages[arg.storage].image, instance_.guard_bytes);
  }
  for (auto& [name, storage] : storages) {
    storage.memory = backend_.allocate(storage.image.size());
    backend_.copy(storage.memory.get(), storage.image.data(), storage.image.size());
  }
  for (const Arg& arg : instance_.args) {
    if (!arg.is_tensor) continue;
    char* data = storages[arg.storage].memory.get() + arg.offset * archload::dtype_bytes(arg.dtype);
    views.emplace_back(data, backend_.device(), arg.dtype, arg.shape, arg.strides);
  }
}

void Staged::call(void* stream) const { ops_test::call(backend_, instance_, views, stream); }

std::vector<char> Staged::download(const Storage& storage) const {
  std::vector<char> image(storage.image.size());
  backend_.copy(image.data(), storage.memory.get(), image.size());
  return image;
}

const Instance& Staged::finish() {
  for (const auto& entry : storages) {
    const std::vector<char> after = download(entry.second);
    std::vector<char> allowed = entry.second.image;
    for (Arg& arg : instance_.args) {
      if (!arg.written || arg.storage != entry.first) continue;
      read_results(arg, after);
      for_each_element(arg, [&](int64_t, int64_t offset) {
        std::memcpy(&allowed[offset], &after[offset], archload::dtype_bytes(arg.dtype));
      });
    }
    EXPECT_TRUE(after == allowed) << instance_.op << " wrote stray bytes in " << entry.first;
  }
  return instance_;
}

bool Staged::untouched() const {
  return std::ranges::all_of(
      storages, [&](const auto& entry) { return download(entry.second) == entry.second.image; });
}

Instance run(const Backend& backend, const Instance& instance) {
  Staged staged(backend, instance);
  staged.call();
  return staged.finish();
}

}  // namespace ops_test
