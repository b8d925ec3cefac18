// Runs the model that package.py has compiled, with no Python: serve MODEL.pt2 cpu|cuda
#include <ATen/ops/linspace.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <archload/archload.hpp>
#include <iostream>

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("Usage: serve MODEL.pt2 cpu|cuda");

  // Under the namespaces that the model was exported with.
  archload::open("common_ops").register_in_pytorch("archload");
  archload::open("causal_conv").register_in_pytorch("archload_causal_conv");

  torch::inductor::AOTIModelPackageLoader model(arguments[1]);
  const at::Tensor x = at::linspace(-1, 1, 32).view({1, 4, 8}).to(at::Device(arguments[2]));
  const at::Tensor y = model.run({x})[0].cpu().flatten();
  for (int64_t at = 0; at < y.numel(); ++at) std::cout << y.const_data_ptr<float>()[at] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
