#include <algorithm>
#include <cmath>
#include <cstring>

#include "attention/problems.hpp"
#include "cpu/math.hpp"
#include "cpu/rows.hpp"

namespace common_ops::cpu {
namespace {

// Turns a head into head * cos + partners * sin, where the first of each pair takes -sin.
class Rotator {
 public:
  Rotator(const Rotation& rotation, Dtype table_dtype)
      : rotation_(rotation),
        table_dtype_(table_dtype),
        angles_(2 * rotation.pairs),
        cos_(angles_.size()),
        sin_(angles_.size()),
        straight_(angles_.size()),
        crossed_(angles_.size()) {}

  // Returns whether the token rotates at all.
  bool turn_to(RowIndex token) {
    if (rotation_.pairs == 0) return false;
    const int64_t position = rotation_.position(token);
    if (!is_within(position, rotation_.table_rows)) return false;
    Row(rotation_.table, table_dtype_, {position, 0}).read(angles_);
    for (int64_t i = 0; i < rotation_.pairs; ++i) {
      const int64_t first = rotation_.neox ? i : 2 * i;
      const int64_t second = rotation_.neox ? i + rotation_.pairs : first + 1;
      cos_[first] = cos_[second] = angles_[i];
      sin_[second] = angles_[rotation_.pairs + i];
      sin_[first] = -sin_[second];
    }
    return true;
  }

  // Each product is rounded to the table's dtype.
  COMMON_OPS_VECTORIZED void rotate(Values& head) {
    const int64_t pairs = rotation_.pairs;
    const int64_t size = 2 * pairs;
    if (rotation_.neox) {
      std::rotate_copy(head.data(), head.data() + pairs, head.data() + size, crossed_.data());
    } else {
      for (int64_t i = 0; i < size; ++i) crossed_[i] = head[i ^ 1];
    }
    for (int64_t i = 0; i < size; ++i) straight_[i] = head[i] * cos_[i];
    for (int64_t i = 0; i < size; ++i) crossed_[i] *= sin_[i];
    round_to(table_dtype_, straight_);
    round_to(table_dtype_, crossed_);
    for (int64_t i = 0; i < size; ++i) head[i] = straight_[i] + crossed_[i];
  }

 private:
  const Rotation& rotation_;
  Dtype table_dtype_;
  Values angles_;
  Values cos_;
  Values sin_;
  Values straight_;
  Values crossed_;
};

void copy_token(const Heads& from, int64_t token, const Heads& to, int64_t slot, int bytes) {
  const auto* source = static_cast<const char*>(from.tokens.data);
  auto* target = static_cast<char*>(to.tokens.data);
  const int64_t run = from.is_dense() && to.is_dense() ? from.elements() : 1;
  for (int64_t i = 0; i < from.elements(); i += run) {
    std::memcpy(target + (slot * to.tokens.outer_stride + to.offset(i)) * bytes,
                source + (token * from.tokens.outer_stride + from.offset(i)) * bytes, run * bytes);
  }
}

}  // namespace

void run(const MergeProblem& problem, ThisThread) {
  Values v_a(problem.shape.width);
  Values v_b(v_a.size());
  for (int64_t row = 0; row < problem.shape.count; ++row) {
    const RowIndex index = index_of(problem.shape, row);
    const float s_a = *row_start<float>(problem.s_a, index);
    const float s_b = *row_start<float>(problem.s_b, index);
    const bool has_a = !is_empty_side(s_a);
    const bool has_b = !is_empty_side(s_b);
    const float top = std::max(has_a ? s_a : -INFINITY, has_b ? s_b : -INFINITY);
    const float weight_a = has_a ? std::exp(s_a - top) : 0;
    const float weight_b = has_b ? std::exp(s_b - top) : 0;
    const float total = weight_a + weight_b;

    Row(problem.v_a, problem.dtype, index).read(v_a);
    Row(problem.v_b, problem.dtype, index).read(v_b);
    for (size_t i = 0; i < v_a.size(); ++i) {
      v_a[i] =
          (has_a ? v_a[i] * (weight_a / total) : 0) + (has_b ? v_b[i] * (weight_b / total) : 0);
    }
    Row(problem.v_merged, problem.dtype, index).write(v_a);
    *row_start<float>(problem.s_merged, index) = top + std::log(total);
  }
}

void run(const RotaryProblem& problem, ThisThread) {
  Rotator rotator(problem.rotation, problem.dtype);
  Values values(2 * problem.rotation.pairs);
  for (int64_t token = 0; token < problem.shape.count; ++token) {
    const RowIndex index = index_of(problem.shape, token);
    if (!rotator.turn_to(index)) continue;
    for (const Heads& heads : {problem.query, problem.key}) {
      for (int64_t head = 0; head < heads.count; ++head) {
        const Row row(heads.tokens, problem.dtype, index, head * heads.stride);
        row.read(values);
        rotator.rotate(values);
        row.write(values);
      }
    }
  }
}

void run(const GivenAnglesProblem& problem, ThisThread) {
  const size_t width = problem.shape.width;
  Values cos(width);
  Values sin(width);
  Values straight(width);
  Values crossed(width);
  for (int64_t token = 0; token < problem.shape.count; ++token) {
    const RowIndex index = index_of(problem.shape, token);
    Row(problem.cos, problem.dtype, index).read(cos);
    Row(problem.sin, problem.dtype, index).read(sin);
    for (size_t i = 0; i < width / 2; ++i) sin[i] = -sin[i];
    for (const int part : {0, 1}) {
      const Heads& input = problem.inputs[part];
      const Heads& out = problem.outputs[part];
      for (int64_t head = 0; head < input.count; ++head) {
        Row(input.tokens, problem.dtype, index, head * input.stride).read(straight);
        std::rotate_copy(straight.data(), straight.data() + width / 2, straight.data() + width,
                         crossed.data());
        for (size_t i = 0; i < width; ++i) straight[i] *= cos[i];
        for (size_t i = 0; i < width; ++i) crossed[i] *= sin[i];
        round_to(problem.dtype, straight);
        round_to(problem.dtype, crossed);
        for (size_t i = 0; i < width; ++i) straight[i] += crossed[i];
        Row(out.tokens, problem.dtype, index, head * out.stride).write(straight);
      }
    }
  }
}

void run(const StoreProblem& problem, ThisThread) {
  const Caches& caches = problem.caches;
  for (int64_t token = 0; token < problem.shape.count; ++token) {
    const int64_t slot = integer_of(caches.indices, token);
    if (!caches.takes(slot)) continue;
    copy_token(problem.key, token, caches.key, slot, problem.element_bytes);
    copy_token(problem.value, token, caches.value, slot, problem.element_bytes);
  }
}

void run(const HeadsProblem& problem, ThisThread) {
  const bool norms = problem.query_weight.data != nullptr;
  Rotator rotator(problem.rotation, Dtype::kFloat32);
  Values values(norms ? problem.shape.width : 2 * problem.rotation.pairs);
  Values weight(values.size());
  for (const bool is_key : {false, true}) {
    const Heads& heads = is_key ? problem.key : problem.query;
    if (norms) Row(is_key ? problem.key_weight : problem.query_weight).read(weight);
    for (int64_t token = 0; token < problem.shape.count; ++token) {
      const RowIndex index = index_of(problem.shape, token);
      const bool rotates = rotator.turn_to(index);
      for (int64_t head = 0; head < heads.count && (norms || rotates); ++head) {
        const Row row(heads.tokens, problem.dtype, index, head * heads.stride);
        row.read(values);
        if (norms) normalize(values, weight, problem.eps);
        if (norms && rotates) round_to(problem.dtype, values);
        if (rotates) rotator.rotate(values);
        row.write(values);
      }
    }
  }
  run(StoreProblem{size_of(problem.dtype), problem.shape, problem.key, problem.value,
                   problem.caches},
      ThisThread{});
}

}  // namespace common_ops::cpu
