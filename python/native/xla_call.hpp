// A call that JAX has traced: everything but the addresses of its tensors, which XLA supplies.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "arguments.hpp"

namespace archload::python {

class XlaCall {
 public:
  // `values` has None for each tensor. Each of `tensors` is a tuple of its place, whether it is an
  // item of a list, its dtype's name, its shape, and its number among XLA's operands and results.
  XlaCall(const Plugin& plugin, nb::handle name, nb::tuple values, nb::handle keywords,
          nb::handle tensors);

  // `addresses` are the operands' and then the results'. These need no GIL, and throw Error.
  void run(std::span<void* const> addresses, archload_call_options options);
  uint64_t scratch_bytes(Device device) const;

  // What the latest run found that XLA has no place for: the index and the shape of an output that
  // was not supplied, or else the op's scalar. Only calls outside jit have either.
  nb::object take_answer();

 private:
  struct Tensor {
    size_t place;
    bool is_listed;
    DType dtype;
    std::vector<int64_t> shape;
    size_t buffer;
  };

  template <class Address, class Use>
  void with_values(archload_call_options& options, Address address_of, Use use) const;
  static archload_status note_shape(void* context, uint32_t index,
                                    archload_tensor* tensor) noexcept;

  const Op op_;
  const nb::tuple objects_;
  Arguments others_{Placement{}};
  std::vector<std::string> keyword_texts_;
  std::vector<const char*> keywords_;
  std::vector<Tensor> tensors_;
  std::optional<std::pair<uint32_t, std::vector<int64_t>>> wanted_;
  archload_value scalar_{};
};

}  // namespace archload::python
