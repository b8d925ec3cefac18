#include <archload/archload.hpp>
#include <iostream>

int main() {
  float x[] = {2, -2, 2, -2};
  const float weight[] = {1, 2, 3, 4};
  float out[4];
  try {
    const auto ops = archload::open("common_ops");
    const auto rmsnorm = ops.op("rmsnorm");
    const archload::Device device = archload::cpu();
    rmsnorm(archload::TensorView(out, device, {1, 4}), archload::TensorView(x, device, {1, 4}),
            archload::TensorView(weight, device, {4}), 1e-9);
    std::cout << ops.report(device).chosen()->path << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  std::cout << out[0] << ' ' << out[1] << ' ' << out[2] << ' ' << out[3] << '\n';
}
