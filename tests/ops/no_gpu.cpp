// For a build without nvcc, whose GPU cases all stop before they get here.
#include <stdexcept>

#include "gpu.hpp"

namespace ops_test::gpu {
namespace {
[[noreturn]] void unavailable() { throw std::logic_error("built without nvcc"); }
}  // namespace

const bool kBuilt = false;

void* allocate(size_t) { unavailable(); }
void release(void*) { unavailable(); }
void copy(void*, const void*, size_t) { unavailable(); }
int current_device() { unavailable(); }
void set_device(int) { unavailable(); }
void* side_stream() { unavailable(); }
void synchronize(void*) { unavailable(); }
std::vector<void*> green_streams() { unavailable(); }
Graph capture(void*, const std::function<void()>&) { unavailable(); }
void transfer_late(void*, const std::vector<Transfer>&) { unavailable(); }

}  // namespace ops_test::gpu
