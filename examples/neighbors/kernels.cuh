// Neighbour search by brute force, with a thread for each query. Nothing here knows of archload.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

constexpr int kThreads = 128;
constexpr int kMostNeighbors = 32;

// At least one, as a launch of none is an error.
inline unsigned blocks_for(int64_t threads) {
  return static_cast<unsigned>(threads / kThreads + 1);
}

__device__ inline int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(__half value) { return __half2float(value); }
__device__ inline float widen(__nv_bfloat16 value) { return __bfloat162float(value); }
__device__ inline double widen(double value) { return value; }

template <class T>
using Wide = decltype(widen(T{}));

template <class T>
__device__ Wide<T> squared_distance(const T* a, const T* b, int64_t width) {
  Wide<T> sum = 0;
  for (int64_t axis = 0; axis < width; ++axis) {
    const Wide<T> step = widen(a[axis]) - widen(b[axis]);
    sum += step * step;
  }
  return sum;
}

// The lower index wins a tie.
template <class T>
__global__ void knn_kernel(const T* points, const T* queries, T* distances, int64_t* indices,
                           int64_t point_count, int64_t query_count, int64_t width, int64_t k) {
  const int64_t query = thread_index();
  if (query >= query_count) return;
  Wide<T> best[kMostNeighbors];
  int64_t* nearest = indices + query * k;
  for (int64_t point = 0; point < point_count; ++point) {
    const Wide<T> distance =
        squared_distance(points + point * width, queries + query * width, width);
    if (point >= k && !(distance < best[k - 1])) continue;
    int64_t slot = point < k ? point : k - 1;
    for (; slot > 0 && distance < best[slot - 1]; --slot) {
      best[slot] = best[slot - 1];
      nearest[slot] = nearest[slot - 1];
    }
    best[slot] = distance;
    nearest[slot] = point;
  }
  for (int64_t slot = 0; slot < k; ++slot) distances[query * k + slot] = T(best[slot]);
}

// A thread for each element of the two gradients. Gathering needs no atomics, so results repeat.
template <class T>
__global__ void knn_backward_kernel(const T* grad_distances, const T* points, const T* queries,
                                    const int64_t* indices, T* grad_points, T* grad_queries,
                                    int64_t point_count, int64_t query_count, int64_t width,
                                    int64_t k) {
  if (thread_index() >= (point_count + query_count) * width) return;
  const int64_t row = thread_index() / width;
  const int64_t axis = thread_index() % width;
  const auto slope = [&](int64_t pair, int64_t point) {
    return 2 * widen(grad_distances[pair]) *
           (widen(points[point * width + axis]) - widen(queries[pair / k * width + axis]));
  };
  Wide<T> sum = 0;
  if (row < point_count) {
    for (int64_t pair = 0; pair < query_count * k; ++pair) {
      if (indices[pair] == row) sum += slope(pair, row);
    }
    grad_points[row * width + axis] = T(sum);
    return;
  }
  const int64_t query = row - point_count;
  for (int64_t pair = query * k; pair < (query + 1) * k; ++pair) {
    if (indices[pair] >= 0 && indices[pair] < point_count) sum -= slope(pair, indices[pair]);
  }
  grad_queries[query * width + axis] = T(sum);
}

// Without `pairs`, counts each query's neighbours into `starts`. With them, writes from there on.
template <class T>
__global__ void radius_kernel(const T* points, const T* queries, int64_t* starts, int64_t* pairs,
                              int64_t point_count, int64_t query_count, int64_t width,
                              double radius) {
  const int64_t query = thread_index();
  if (query >= query_count) return;
  const auto limit = static_cast<Wide<T>>(radius * radius);
  int64_t next = pairs != nullptr ? starts[query] : 0;
  for (int64_t point = 0; point < point_count; ++point) {
    if (!(squared_distance(points + point * width, queries + query * width, width) <= limit))
      continue;
    if (pairs != nullptr) {
      pairs[2 * next] = query;
      pairs[2 * next + 1] = point;
    }
    ++next;
  }
  if (pairs == nullptr) starts[query] = next;
}

// Turns counts into the sums of those before them, and puts the total after the last.
template <class Count>
__global__ void prefix_sum_kernel(Count* counts, int64_t length) {
  Count total = 0;
  for (int64_t at = 0; at < length; ++at) {
    const Count count = counts[at];
    counts[at] = total;
    total += count;
  }
  counts[length] = total;
}
