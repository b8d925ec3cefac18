// The convolution's arithmetic, and the loops that run it on a GPU or, without nvcc, on the CPU.
#pragma once

#include <archload/plugin.hpp>
#include <type_traits>

#ifdef ARCHLOAD_WITH_CUDA
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define ON_DEVICE __device__
using Half = __half;
using BFloat = __nv_bfloat16;
#else
#include <archload/floats.hpp>
#define ON_DEVICE
using Half = archload::Float16;
using BFloat = archload::BFloat16;
#endif

// The type of weights and sums.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

struct Place {
  int64_t batch, channel, time;
};

template <class T>
struct Sequences {
  Sequences(T* memory, const archload::Tensor& tensor)
      : data(memory), strides{tensor.stride(0), tensor.stride(1), tensor.stride(2)} {}

  ON_DEVICE T& operator[](Place at) const {
    return data[at.batch * strides.batch + at.channel * strides.channel + at.time * strides.time];
  }

  T* data;
  Place strides;
};

template <class T>
struct Problem {
  // Neighbouring threads take neighbours in memory, in either layout.
  ON_DEVICE Place place_of(int64_t index) const {
    const int64_t batch = index / (channels * length);
    if (x.strides.channel == 1) return {batch, index % channels, index / channels % length};
    return {batch, index / length % channels, index % length};
  }

  // By the place alone, so that both layouts and the backward op drop the same elements.
  ON_DEVICE Wide<T> dropout(Place at) const {
    const int64_t index = (at.batch * channels + at.channel) * length + at.time;
    return random.uniform(static_cast<uint64_t>(index)) < p ? 0 : 1 / (1 - Wide<T>{p});
  }

  // The last tap is for the present.
  ON_DEVICE Wide<T> tap(int64_t channel, int64_t delay) const {
    return weight[(channel + 1) * taps - 1 - delay];
  }

  Sequences<const T> x;
  const Wide<T>* weight;
  int64_t batches, channels, length, taps;
  float p;
  archload::Random random;
};

template <class T>
struct Forward : Problem<T> {
  ON_DEVICE void operator()(int64_t index) const {
    const Place at = this->place_of(index);
    Wide<T> sum = 0;
    for (int64_t delay = 0; delay < this->taps && delay <= at.time; ++delay) {
      const Place earlier{at.batch, at.channel, at.time - delay};
      sum += this->tap(at.channel, delay) * static_cast<Wide<T>>(this->x[earlier]);
    }
    out[at] = static_cast<T>(sum * this->dropout(at));
  }

  Sequences<T> out;
};

template <class T>
struct InputGradient : Problem<T> {
  ON_DEVICE void operator()(int64_t index) const {
    const Place at = this->place_of(index);
    Wide<T> sum = 0;
    for (int64_t delay = 0; delay < this->taps && at.time + delay < this->length; ++delay) {
      const Place later{at.batch, at.channel, at.time + delay};
      sum += this->tap(at.channel, delay) * this->dropout(later) *
             static_cast<Wide<T>>(grad_out[later]);
    }
    grad_x[at] = static_cast<T>(sum);
  }

  Sequences<const T> grad_out;
  Sequences<T> grad_x;
};

// One term of one weight's gradient.
template <class T>
struct WeightGradient : Problem<T> {
  ON_DEVICE Wide<T> operator()(int64_t weight_index, int64_t term) const {
    const Place at{term / this->length, weight_index / this->taps, term % this->length};
    const Place earlier{at.batch, at.channel,
                        at.time - (this->taps - 1 - weight_index % this->taps)};
    if (earlier.time < 0) return 0;
    return this->dropout(at) * static_cast<Wide<T>>(grad_out[at]) *
           static_cast<Wide<T>>(this->x[earlier]);
  }

  Sequences<const T> grad_out;
};

#ifdef ARCHLOAD_WITH_CUDA

constexpr int kThreads = 256;

template <class Body>
__global__ void for_each_kernel(int64_t count, Body body) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index < count) body(index);
}

// A block for each sum, which adds in the same order every time.
template <class Term, class Sum>
__global__ void sum_each_kernel(int64_t terms, Term term, Sum* sums) {
  __shared__ Sum parts[kThreads];
  Sum own = 0;
  for (int64_t index = threadIdx.x; index < terms; index += kThreads)
    own += term(blockIdx.x, index);
  parts[threadIdx.x] = own;
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = parts[0];
}

template <class Body>
void for_each(const archload::Context& call, int64_t count, Body body) {
  for_each_kernel<<<count / kThreads + 1, kThreads, 0, call.stream()>>>(count, body);
}

template <class Term, class Sum>
void sum_each(const archload::Context& call, int64_t count, int64_t terms, Term term, Sum* sums) {
  if (count > 0) sum_each_kernel<<<count, kThreads, 0, call.stream()>>>(terms, term, sums);
}

#else

template <class Body>
void for_each(const archload::Context&, int64_t count, Body body) {
  for (int64_t index = 0; index < count; ++index) body(index);
}

template <class Term, class Sum>
void sum_each(const archload::Context&, int64_t count, int64_t terms, Term term, Sum* sums) {
  for (int64_t at = 0; at < count; ++at) {
    sums[at] = 0;
    for (int64_t index = 0; index < terms; ++index) sums[at] += term(at, index);
  }
}

#endif
