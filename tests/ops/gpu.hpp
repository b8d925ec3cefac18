// The little of CUDA that the tests need. Failures throw.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace ops_test::gpu {

extern const bool kBuilt;

// Null if the memory is not there.
void* allocate(size_t bytes);
void release(void* memory);

// In any direction, after all earlier work and before any later.
void copy(void* to, const void* from, size_t bytes);

int current_device();
void set_device(int index);

// Does not synchronise with the default stream.
void* side_stream();

void synchronize(void* stream);

// Streams of small parts of the GPU. None if the toolkit or the driver cannot split it.
std::vector<void*> green_streams();

struct Graph {
  size_t nodes = 0;
  size_t programmatic_edges = 0;
  std::function<void()> launch;
};

// Fails if `work` allocates or synchronises.
Graph capture(void* stream, const std::function<void()>& work);

struct Transfer {
  void* to;
  const void* from;
  size_t bytes;
};

// A kernel that lets a dependent launch begin at once, and only much later makes its transfers.
void transfer_late(void* stream, const std::vector<Transfer>& transfers);

}  // namespace ops_test::gpu
