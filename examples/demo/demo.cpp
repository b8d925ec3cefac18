// Opens common_ops, shows which variant it got and why, and runs two ops at Llama 3 8B's sizes.
#include <algorithm>
#include <archload/archload.hpp>
#include <archload/floats.hpp>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "device_memory.hpp"

namespace demo {
namespace {

using archload::BFloat16;
using archload::Device;
using Row = std::vector<double>;

constexpr int64_t kHidden = 4096;
constexpr int64_t kIntermediate = 14336;
constexpr double kEps = 1e-6;
// Rows repeat after this many, which keeps the float64 arithmetic short. Every row is checked.
constexpr int64_t kDistinctRows = 31;
// Rounding to bfloat16 costs up to 2^-8. The rest is room for float32 and fast math.
constexpr double kTolerance = 1.25 / 256;

// A bfloat16 matrix on the device.
class Matrix {
 public:
  Matrix(Device device, int64_t rows, int64_t width)
      : device_(device), rows_(rows), width_(width), memory_(device, bytes()) {}

  size_t bytes() const { return rows_ * width_ * sizeof(BFloat16); }
  archload::TensorView view() const { return {data(), device_, {rows_, width_}}; }
  archload::TensorView first_row() const { return {data(), device_, {width_}}; }

  // Returns the distinct rows.
  std::vector<Row> fill(std::mt19937& random) const {
    std::normal_distribution<double> normal;
    std::vector<BFloat16> block(std::min(rows_, kDistinctRows) * width_);
    std::vector<Row> rows(block.size() / width_, Row(width_));
    for (size_t at = 0; at < block.size(); ++at) {
      block[at] = BFloat16(normal(random));
      rows[at / width_][at % width_] = static_cast<double>(block[at]);
    }
    for (int64_t row = 0; row < rows_; row += kDistinctRows) {
      const int64_t count = std::min(kDistinctRows, rows_ - row) * width_;
      memory_.copy(data() + row * width_, block.data(), count * sizeof(BFloat16));
    }
    return rows;
  }

  double worst_relative_error(const std::vector<Row>& expected) const {
    std::vector<BFloat16> values(rows_ * width_);
    memory_.copy(values.data(), data(), bytes());
    const size_t period = kDistinctRows * width_;
    double worst = 0;
    for (size_t at = 0; at < values.size(); ++at) {
      if (at >= period && values[at].bits == values[at - period].bits) continue;
      const double wanted = expected[at / width_ % kDistinctRows][at % width_];
      const double error = std::abs(static_cast<double>(values[at]) - wanted);
      if (std::isnan(error)) return error;
      worst = std::max(worst, error / std::max(std::abs(wanted), 1e-3));
    }
    return worst;
  }

 private:
  BFloat16* data() const { return reinterpret_cast<BFloat16*>(memory_.data()); }

  Device device_;
  int64_t rows_;
  int64_t width_;
  DeviceMemory memory_;
};

Row normalised(Row row, const Row& weight) {
  double squares = 0;
  for (const double x : row) squares += x * x;
  const double scale = 1 / std::sqrt(squares / kHidden + kEps);
  for (int64_t at = 0; at < kHidden; ++at) row[at] *= scale * weight[at];
  return row;
}

Row gated(Row row) {
  for (int64_t at = 0; at < kIntermediate; ++at) {
    row[at] *= row[kIntermediate + at] / (1 + std::exp(-row[at]));
  }
  return row;
}

bool print_result(const char* op, int64_t tokens, int64_t width, double seconds, size_t bytes,
                  double error) {
  const bool right = error <= kTolerance;
  std::printf("%-13s %5lld x %-5lld %9.1f us %8.1f GB/s   error %.1e  %s\n", op,
              static_cast<long long>(tokens), static_cast<long long>(width), seconds * 1e6,
              static_cast<double>(bytes) / seconds / 1e9, error, right ? "ok" : "WRONG");
  return right;
}

bool run_norm(const archload::Plugin& ops, Device device, int64_t tokens, int repeats) {
  std::mt19937 random(1);
  const Matrix input(device, tokens, kHidden);
  const Matrix weight(device, 1, kHidden);
  const Matrix out(device, tokens, kHidden);
  std::vector<Row> expected = input.fill(random);
  const Row weights = weight.fill(random)[0];
  for (Row& row : expected) row = normalised(row, weights);

  const archload::Op rmsnorm = ops.op("rmsnorm");
  const double seconds = seconds_each(
      device, repeats, [&] { rmsnorm(out.view(), input.view(), weight.first_row(), kEps); });
  return print_result("rmsnorm", tokens, kHidden, seconds, input.bytes() + out.bytes(),
                      out.worst_relative_error(expected));
}

bool run_activation(const archload::Plugin& ops, Device device, int64_t tokens, int repeats) {
  std::mt19937 random(2);
  const Matrix input(device, tokens, 2 * kIntermediate);
  const Matrix out(device, tokens, kIntermediate);
  std::vector<Row> expected = input.fill(random);
  for (Row& row : expected) row = gated(row);

  const archload::Op silu_and_mul = ops.op("silu_and_mul");
  const double seconds =
      seconds_each(device, repeats, [&] { silu_and_mul(out.view(), input.view()); });
  return print_result("silu_and_mul", tokens, kIntermediate, seconds, input.bytes() + out.bytes(),
                      out.worst_relative_error(expected));
}

Device pick_device(const archload::Plugin& ops) {
  if (ops.available(archload::cuda(0))) {
    if (kCanUseGpu) return archload::cuda(0);
    std::puts("Using the CPU: this demo was built without CUDA.\n");
  } else {
    const std::string why = ops.report(archload::cuda(0)).text();
    std::printf("Using the CPU. %s\n\n", why.c_str());
  }
  return archload::cpu();
}

bool run() {
  const archload::Plugin ops = archload::open("common_ops");
  const Device device = pick_device(ops);
  ops.load(device);
  std::printf("%s\n\nbfloat16, against float64:\n", ops.report(device).text().c_str());

  const bool gpu = device != archload::cpu();
  const bool norm_right = run_norm(ops, device, gpu ? 16384 : 128, gpu ? 50 : 2);
  const bool activation_right = run_activation(ops, device, gpu ? 4096 : 64, gpu ? 50 : 2);
  std::puts(norm_right && activation_right ? "All results are right." : "A result is wrong.");
  return norm_right && activation_right;
}

}  // namespace
}  // namespace demo

int main() {
  try {
    return demo::run() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
