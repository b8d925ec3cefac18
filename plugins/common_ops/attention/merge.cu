// Merging partial attention results.
#include "attention/problems.hpp"
#include "gpu/elementwise.cuh"

namespace common_ops::gpu {
namespace {

class Merge {
 public:
  using QuickLayout = elementwise::DenseLayout;
  template <class Tensor>
  struct PerRow {
    Tensor s_a;
    Tensor s_b;
    Tensor s_merged;
    explicit PerRow(const MergeProblem& p) : s_a(p.s_a), s_b(p.s_b), s_merged(p.s_merged) {}
  };
  static bool is_quick(const MergeProblem& p) {
    const RowShape one_each{p.shape.count, p.shape.inner_count, 1};
    return QuickLayout::serves(one_each, p.s_a) && QuickLayout::serves(one_each, p.s_b) &&
           QuickLayout::serves(one_each, p.s_merged);
  }

  template <class Layout>
  __device__ Merge(const PerRow<typename Layout::Tensor>& tensors, const Layout& layout,
                   typename Layout::Index row)
      : s_a_(pinned(layout.template at<float>(tensors.s_a, row))),
        s_b_(pinned(layout.template at<float>(tensors.s_b, row))),
        s_merged_(layout.template at<float>(tensors.s_merged, row)) {}

  __device__ void prefetch() const {
    gpu::prefetch(s_a_);
    gpu::prefetch(s_b_);
  }

  __device__ void load() {
    a_ = *s_a_;
    b_ = *s_b_;
  }

  template <class T, int kCount>
  __device__ Pack<T, kCount> apply(Pack<T, kCount> v_a, Pack<T, kCount> v_b) const {
    // An empty side's values may be anything, NaN included. A branch would delay their load.
#pragma unroll
    for (int i = 0; i < v_a.kWords; ++i) {
      v_a.words.at[i] &= mask_of(a_);
      v_b.words.at[i] &= mask_of(b_);
    }
    const float heavy = variant::divide(1, 1 + lighter());
    const float light = lighter() * heavy;
    const bool a_is_heavier = level(a_) > level(b_);
    const float share_a = a_is_heavier ? heavy : light;
    const float share_b = a_is_heavier ? light : heavy;
    float out[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) out[i] = fmaf(v_a[i], share_a, v_b[i] * share_b);
    return Pack<T, kCount>::rounded(out);
  }

  __device__ void store() const {
    *s_merged_ = fmaxf(level(a_), level(b_)) + variant::log1p(lighter());
  }

 private:
  static __device__ uint32_t mask_of(float s) {
    uint32_t mask;
    asm("set.neu.u32.f32 %0, %1, %2;" : "=r"(mask) : "f"(fabsf(s)), "f"(INFINITY));
    return mask;
  }
  static __device__ float level(float s) { return s == INFINITY ? -INFINITY : s; }

  // The lighter side's weight, where the heavier weighs 1.
  __device__ float lighter() const {
    return float_from(bits_of(variant::exp(-fabsf(a_ - b_))) & mask_of(a_) & mask_of(b_));
  }

  const float* s_a_;
  const float* s_b_;
  float* s_merged_;
  float a_;
  float b_;
};

}  // namespace

void run(const MergeProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    elementwise::run_typed<decltype(element), Merge>(problem, problem.v_a, problem.v_b,
                                                     problem.v_merged, launch);
  });
}

}  // namespace common_ops::gpu
