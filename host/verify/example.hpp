// An op's example, as arguments in host memory.
#pragma once

#include <archload/plugin.h>

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "declarations/schema.hpp"

namespace archload::host {

// A contiguous tensor in host memory.
struct HostTensor {
  archload_dtype dtype{};
  std::vector<int64_t> shape{};
  std::vector<unsigned char> bytes{};

  size_t count() const;
};

struct Argument {
  Literal literal{};                  // its tag says what this is
  std::vector<HostTensor> tensors{};  // one for a tensor, and any number for a list of them
};

// In the schema's order. An output that is left to be allocated is None.
using Arguments = std::vector<Argument>;

// The same on every run. Throws HostError for an example that makes no sense.
Arguments make_arguments(const Schema& schema, const archload_example& example);

// Arguments as the host takes them, which borrow from `arguments`.
class Values {
 public:
  // `place` gives the address of a tensor's memory on the device.
  Values(Arguments& arguments, archload_device device,
         const std::function<void*(HostTensor&)>& place);
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  const archload_value* data() const { return values_.data(); }
  size_t size() const { return values_.size(); }

 private:
  archload_value describe(const HostTensor& tensor, void* address, archload_device device);

  // Deques, because their elements never move.
  std::deque<std::vector<int64_t>> strides_;
  std::deque<archload_tensor> tensors_;
  std::deque<std::vector<archload_value>> items_;
  std::deque<archload_list> lists_;
  std::vector<archload_value> values_;
};

}  // namespace archload::host
