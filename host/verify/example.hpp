// An op's example, as arguments in host memory.
#pragma once

#include <archload/plugin.h>

#include <string>
#include <vector>

#include "binary/schema.hpp"

namespace archload::host {

struct Argument {
  Literal literal{};  // its tag says whether this is a tensor
  archload_dtype dtype{};
  std::vector<int64_t> shape{};
  std::vector<int64_t> strides{};
  std::vector<unsigned char> bytes{};

  bool is_tensor() const { return literal.tag == ARCHLOAD_VALUE_TENSOR; }
  size_t count() const;
};

// In the schema's order.
using Arguments = std::vector<Argument>;

// The same on every run. Throws HostError for an example that makes no sense.
Arguments make_arguments(const Schema& schema, const archload_example& example);

// Arguments as a plugin takes them. Each tensor's memory is at its place in `addresses`.
class Values {
 public:
  Values(const Arguments& arguments, const std::vector<void*>& addresses, archload_device device);
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  const archload_value* data() const { return values_.data(); }
  size_t size() const { return values_.size(); }

 private:
  std::vector<archload_tensor> tensors_;
  std::vector<archload_value> values_;
};

}  // namespace archload::host
