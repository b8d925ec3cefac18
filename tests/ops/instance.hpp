// One call of an op as float64 values, and the same call laid out in a device's memory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend.hpp"

namespace ops_test {

using archload::DType;
using Shape = std::vector<int64_t>;
using Values = std::vector<double>;

double rounded(DType dtype, double value);
Shape dense_strides(const Shape& shape);

struct Arg {
  std::string name;
  archload_value scalar{};  // unless it is a tensor
  bool is_tensor = false;
  bool written = false;
  bool has_rows = false;  // the call's leading axes, unlike a weight or a table
  DType dtype{};
  Shape shape{};
  Shape strides{};
  int64_t offset = 0;     // elements from the start of the storage
  std::string storage{};  // tensors that name the same one share it
  Values values{};        // row-major; empty for a pure output
  Values results{};       // of a written tensor, after the call

  int64_t count() const;
  // Rounds them to the dtype.
  void assign(const Values& wanted);
};

struct Instance {
  std::string op;
  std::vector<Arg> args;
  int64_t guard_bytes = 0;  // after each storage; none lets a sanitizer see an overrun

  Arg& operator[](const std::string& name);
  const Arg& operator[](const std::string& name) const;

  bool has(const std::string& name) const;
  bool has_tensor(const std::string& name) const { return has(name) && (*this)[name].is_tensor; }
  int64_t integer(const std::string& name) const { return (*this)[name].scalar.as.integer; }
  double real(const std::string& name) const { return (*this)[name].scalar.as.real; }

  // Gives an argument a new tensor, which is written if the old one was.
  void put(Arg tensor);

  template <class T>
  void set(const std::string& name, const T& scalar) {
    (*this)[name] = {.name = name, .scalar = archload::to_value(scalar)};
  }
};

// The bytes of a tensor on its own, with a pattern wherever it has no values.
std::vector<char> image_of(const Arg& tensor);
void read_results(Arg& tensor, const std::vector<char>& image);

// `views` has one entry for each tensor argument, in order.
void call(const Backend& backend, const Instance& instance,
          const std::vector<archload::TensorView>& views, void* stream = nullptr);

class Staged {
 public:
  struct Storage {
    std::vector<char> image;
    std::shared_ptr<char> memory;
  };

  Staged(Backend backend, Instance instance);

  void call(void* stream = nullptr) const;

  // Reads the results, and expects every byte outside the written tensors to be unchanged.
  const Instance& finish();
  bool untouched() const;

  std::vector<archload::TensorView> views;
  std::map<std::string, Storage> storages;

 private:
  std::vector<char> download(const Storage& storage) const;

  Backend backend_;
  Instance instance_;
};

Instance run(const Backend& backend, const Instance& instance);

}  // namespace ops_test
