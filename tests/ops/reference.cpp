#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "instances.hpp"

namespace ops_test {
namespace {

constexpr double kUlp = 0x1p-23;  // of fp32, relative

using Row = std::span<const double>;

int64_t width_of(const Arg& tensor) { return tensor.shape.back(); }
int64_t rows_of(const Arg& tensor) {
  return tensor.count() / std::max<int64_t>(width_of(tensor), 1);
}
Row row_of(const Arg& tensor, int64_t row) {
  return Row(tensor.values).subspan(row * width_of(tensor), width_of(tensor));
}

// Reports only the first miss of a call.
class Judge {
 public:
  explicit Judge(const Instance& instance) : instance_(instance) {}

  // Passes what rounding any value within `slack` of `wanted` can give.
  void near(const Arg& tensor, int64_t index, double wanted, double slack = 0) {
    const double got = tensor.results.at(index);
    const auto stored = [&](double value) {
      const bool clamps = tensor.dtype == archload::kFloat8E4M3;
      return rounded(tensor.dtype, clamps ? std::clamp(value, -448.0, 448.0) : value);
    };
    if (missed_ || got == stored(wanted)) return;
    if (got >= stored(wanted - slack) && got <= stored(wanted + slack)) return;
    missed_ = true;
    ADD_FAILURE() << tensor.name << "[" << index << "] is " << testing::PrintToString(got)
                  << ", not " << testing::PrintToString(wanted) << " within " << slack << ", in "
                  << describe(instance_);
  }

  void within_ulps(const Arg& tensor, int64_t index, double wanted, double ulps) {
    near(tensor, index, wanted, std::fabs(wanted) * ulps * kUlp + 0x1p-125);
  }

 private:
  const Instance& instance_;
  bool missed_ = false;
};

double largest_magnitude(Row values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::fabs(value));
  return largest;
}

// Every step is defined down to its rounding, so nothing but the exact result passes.
void check_quantize(const Instance& call, Judge& judge) {
  const Arg& input = call["input"];
  const Arg& codes = call["output_q"];
  for (int64_t row = 0; row < rows_of(input); ++row) {
    const double scale = rounded(archload::kFloat32, largest_magnitude(row_of(input, row)) / 448);
    const double reciprocal = scale == 0 ? 0 : rounded(archload::kFloat32, 1 / scale);
    judge.near(call["output_s"], row, scale);
    int64_t index = row * width_of(input);
    for (const double x : row_of(input, row)) {
      judge.near(codes, index++, rounded(archload::kFloat32, x * reciprocal));
    }
  }
}

void check_norm(const Instance& call, Judge& judge) {
  constexpr double kUlps = 16;
  const bool adds = call.op.find("add") != std::string::npos;
  const bool quantizes = call.op.ends_with("fp8");
  const double offset = call.op.starts_with("gemma") ? 1 : 0;
  const Arg& input = call["input"];
  const Arg& residual = adds ? call["residual"] : input;
  const Arg& out = call[quantizes ? "output_q" : adds ? "input" : "out"];
  const Values& weight = call["weight"].values;
  const int64_t width = width_of(input);
  for (int64_t row = 0; row < rows_of(input); ++row) {
    const int64_t start = row * width;
    Values y(row_of(input, row).begin(), row_of(input, row).end());
    for (int64_t i = 0; adds && i < width; ++i) {
      y[i] += residual.values[start + i];
      judge.near(residual, start + i, rounded(archload::kFloat32, y[i]));
    }
    const double mean = std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / width;
    const double root = std::sqrt(mean + call["eps"].scalar.as.real);
    for (int64_t i = 0; i < width; ++i) y[i] = y[i] / root * (weight[i] + offset);
    const double scale = quantizes ? largest_magnitude(y) / 448 : 1;
    if (quantizes) judge.within_ulps(call["output_s"], row, scale, kUlps);
    for (int64_t i = 0; i < width; ++i) {
      judge.within_ulps(out, start + i, scale == 0 ? 0 : y[i] / scale, kUlps);
    }
  }
}

void check_activation(const Instance& call, bool fast_math, Judge& judge) {
  const Arg& input = call["input"];
  const Arg& out = call["out"];
  const bool is_erf = call.op == "gelu_and_mul";
  const bool is_silu = call.op == "silu_and_mul";
  const int64_t width = width_of(out);
  for (int64_t index = 0; index < out.count(); ++index) {
    const double x = row_of(input, index / width)[index % width];
    const double up = row_of(input, index / width)[index % width + width];
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    const double logit =
        is_silu ? x : 2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    const double gate =
        is_erf ? std::erfc(-x / std::numbers::sqrt2) / 2 : 1 / (1 + std::exp(-logit));
    // In the tail, an exponent's rounding error grows with the exponent.
    const double ulps = 6 + (x < 0 ? 2 * (is_erf ? x * x : -logit) : 0);
    double gate_slack = gate * ulps * kUlp + 0x1p-125;
    if (is_erf && fast_math) gate_slack += std::min(3e-7, 3e-5 * gate + 1e-11);
    judge.near(out, index, x * gate * up, std::fabs(x * up) * gate_slack + 0x1p-125);
  }
}

void check_rotary(const Instance& call, const Arg& heads, Judge& judge) {
  const Arg& cache = call["cos_sin_cache"];
  const Values& positions = call["positions"].values;
  const int64_t head_size = call["head_size"].scalar.as.integer;
  const bool neox = call["is_neox"].scalar.as.integer != 0;
  const int64_t pairs = width_of(cache) / 2;
  const auto product = [&](double a, double b) { return rounded(heads.dtype, a * b); };
  Values wanted = heads.values;
  for (int64_t start = 0; start < heads.count(); start += head_size) {
    const double position = positions[start / (heads.count() / positions.size())];
    if (position < 0 || position >= cache.shape[0]) continue;
    const Row angles = row_of(cache, static_cast<int64_t>(position));
    for (int64_t i = 0; i < pairs; ++i) {
      double& x = wanted[start + (neox ? i : 2 * i)];
      double& y = wanted[start + (neox ? i + pairs : 2 * i + 1)];
      std::tie(x, y) = std::pair(product(x, angles[i]) - product(y, angles[pairs + i]),
                                 product(y, angles[i]) + product(x, angles[pairs + i]));
    }
  }
  for (int64_t i = 0; i < heads.count(); ++i) judge.near(heads, i, wanted[i]);
}

void check_router(const Instance& call, Judge& judge) {
  const Arg& logits = call["gating_output"];
  const Arg& ids = call["topk_ids"];
  const Values& bias = call["correction_bias"].values;
  const double cap = call["moe_softcapping"].scalar.as.real;
  const int64_t k = width_of(ids);
  for (int64_t row = 0; row < rows_of(logits); ++row) {
    Values z(row_of(logits, row).begin(), row_of(logits, row).end());
    for (size_t i = 0; i < z.size(); ++i) {
      z[i] = (cap != 0 ? cap * std::tanh(z[i] / cap) : z[i]) + (bias.empty() ? 0 : bias[i]);
    }
    std::vector<int> order(z.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int a, int b) { return z[a] > z[b]; });
    const auto weight = [&](int64_t rank) { return std::exp(z[order[rank]] - z[order[0]]); };
    double total = 0;
    const int64_t summed = call["renormalize"].scalar.as.integer != 0 ? k : width_of(logits);
    for (int64_t rank = 0; rank < summed; ++rank) total += weight(rank);
    for (int64_t rank = 0; rank < k; ++rank) {
      judge.near(ids, row * k + rank, order[rank]);
      judge.within_ulps(call["topk_weights"], row * k + rank, weight(rank) / total,
                        cap != 0 ? 256 : 64);
    }
  }
}

void check_merge(const Instance& call, Judge& judge) {
  const Arg& merged = call["v_merged"];
  const Arg& v_a = call["v_a"];
  const Arg& v_b = call["v_b"];
  const int64_t width = width_of(merged);
  for (int64_t row = 0; row < call["s_a"].count(); ++row) {
    const auto mass = [&](const char* name) {
      const long double s = call[name].values[row];
      return std::isinf(s) ? 0 : std::exp(s);
    };
    const long double mass_a = mass("s_a");
    const long double mass_b = mass("s_b");
    const auto s = static_cast<double>(std::log(mass_a + mass_b));
    judge.near(call["s_merged"], row, s, std::isinf(s) ? 0 : (4 + std::fabs(s)) * kUlp);
    for (int64_t i = row * width; i < (row + 1) * width; ++i) {
      const double a = mass_a == 0 ? 0 : v_a.values[i] * (mass_a / (mass_a + mass_b));
      const double b = mass_b == 0 ? 0 : v_b.values[i] * (mass_b / (mass_a + mass_b));
      judge.near(merged, i, a + b, (std::fabs(a) + std::fabs(b)) * 32 * kUlp + 0x1p-125);
    }
  }
}

void check_renorm(const Instance& call, Judge& judge) {
  const bool by_count = call.op == "top_k_renorm_probs";
  const Arg& probs = call["probs"];
  const Arg& out = call["out"];
  const Arg& per_row = call.args[2];
  const archload_value scalar = call.args[3].scalar;
  for (int64_t row = 0; row < rows_of(probs); ++row) {
    const double limit = per_row.is_tensor ? per_row.values[row]
                         : by_count        ? static_cast<double>(scalar.as.integer)
                                           : rounded(archload::kFloat32, scalar.as.real);
    Values kept(row_of(probs, row).begin(), row_of(probs, row).end());
    for (double& prob : kept) prob = std::isfinite(prob) ? std::max(prob, 0.0) : 0;
    Values falling = kept;
    std::ranges::sort(falling, std::greater());
    Values sums(falling.size());
    std::exclusive_scan(falling.begin(), falling.end(), sums.begin(), 0.0);
    for (double& prob : kept) {
      const auto larger = std::ranges::lower_bound(falling, prob, std::greater()) - falling.begin();
      if (larger > 0 && (by_count ? static_cast<double>(larger) : sums[larger]) >= limit) prob = 0;
    }
    const double total = std::accumulate(kept.begin(), kept.end(), 0.0);
    int64_t index = row * width_of(probs);
    for (const double prob : kept) {
      const double wanted = prob == 0 ? 0 : prob / total;
      judge.near(out, index++, wanted, wanted * 16 * kUlp);
    }
  }
}

}  // namespace

void expect_right(const Instance& finished, bool fast_math) {
  Judge judge(finished);
  const std::string& op = finished.op;
  if (op == "sgl_per_token_quant_fp8") return check_quantize(finished, judge);
  if (op == "topk_softmax") return check_router(finished, judge);
  if (op == "merge_state_v2") return check_merge(finished, judge);
  if (op.ends_with("_and_mul")) return check_activation(finished, fast_math, judge);
  if (op.ends_with("renorm_probs")) return check_renorm(finished, judge);
  if (op != "rotary_embedding") return check_norm(finished, judge);
  check_rotary(finished, finished["query"], judge);
  if (finished["key"].is_tensor) check_rotary(finished, finished["key"], judge);
}

Instance expect_runs_right(const Backend& backend, const Instance& instance) {
  Instance finished = run(backend, instance);
  expect_right(finished, backend.fast_math());
  return finished;
}

}  // namespace ops_test
