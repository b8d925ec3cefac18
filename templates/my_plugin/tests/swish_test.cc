// Checks the CPU code against known values; `archload verify` then holds the kernels to it.
// Not named .cpp, because a build from source takes every .cu and .cpp file in the project.
#include <archload/archload.hpp>
#include <cmath>
#include <cstdio>

int main(int argc, char** argv) try {
  archload::Options options;
  options.roots.assign(argv + 1, argv + argc);
  const archload::Op swish = archload::open("my_plugin", options).op("swish");

  const float input[] = {-1.0f, 0.0f, 2.0f};
  const float expected[] = {-0.26894142f, 0.0f, 1.76159416f};
  const auto results = swish.returning()(archload::TensorView(input, archload::cpu(), {3}));
  const float* out = results[0].data<float>();

  for (int index = 0; index < 3; ++index) {
    if (std::fabs(out[index] - expected[index]) <= 1e-6f) continue;
    std::fprintf(stderr, "swish(%g) is %g, not %g\n", input[index], out[index], expected[index]);
    return 1;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
