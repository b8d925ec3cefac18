#include <cuda.h>
#include <dlfcn.h>

#include <memory>
#include <stdexcept>

#include "gpu.hpp"

#if CUDART_VERSION < 13000
#define cudaGraphGetEdges cudaGraphGetEdges_v2
#endif

namespace ops_test::gpu {
namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

struct Transfers {
  Transfer each[12];
};

__global__ void transfer_late_kernel(Transfers transfers) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  constexpr long long kDelayCycles = 2'000'000;
  for (const long long start = clock64(); clock64() - start < kDelayCycles;) __nanosleep(1000);
  for (const Transfer& transfer : transfers.each) {
    for (size_t i = threadIdx.x; i < transfer.bytes; i += blockDim.x) {
      static_cast<char*>(transfer.to)[i] = static_cast<const char*>(transfer.from)[i];
    }
  }
}

}  // namespace

const bool kBuilt = true;

void* allocate(size_t bytes) {
  size_t free = 0;
  size_t total = 0;
  if (bytes > size_t{1} << 28) {
    check(cudaMemGetInfo(&free, &total));
    if (bytes > free / 10 * 9) return nullptr;
  }
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

void release(void* memory) { cudaFree(memory); }

void copy(void* to, const void* from, size_t bytes) {
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  check(cudaDeviceSynchronize());
}

int current_device() {
  int index = 0;
  check(cudaGetDevice(&index));
  return index;
}

void set_device(int index) { check(cudaSetDevice(index)); }

void* side_stream() {
  static cudaStream_t stream = nullptr;
  if (stream == nullptr) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void synchronize(void* stream) { check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream))); }

std::vector<void*> green_streams() {
  std::vector<void*> streams;
#if CUDART_VERSION >= 12050
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
#define DRIVER(name) reinterpret_cast<decltype(&name)>(dlsym(driver, #name))
  if (DRIVER(cuGreenCtxStreamCreate) == nullptr) return streams;
  const auto require = [](CUresult result) {
    if (result != CUDA_SUCCESS) throw std::runtime_error("driver error " + std::to_string(result));
  };
  const auto add = [&](CUdevResource part) {
    CUdevResourceDesc description = nullptr;
    CUgreenCtx context = nullptr;
    CUstream stream = nullptr;
    require(DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1));
    require(DRIVER(cuGreenCtxCreate)(&context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    require(DRIVER(cuGreenCtxStreamCreate)(&stream, context, CU_STREAM_NON_BLOCKING, 0));
    streams.push_back(stream);
  };
  check(cudaFree(nullptr));
  CUdevResource whole{};
  require(DRIVER(cuDeviceGetDevResource)(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  for (const unsigned flags : {0U, unsigned{CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING}}) {
    CUdevResource part{};
    CUdevResource rest{};
    unsigned parts = 1;
    require(DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &whole, &rest, flags, 8));
    add(part);
    if (rest.sm.smCount > 0) add(rest);
  }
#undef DRIVER
#endif
  return streams;
}

Graph capture(void* raw_stream, const std::function<void()>& work) {
  const auto stream = static_cast<cudaStream_t>(raw_stream);
  cudaGraph_t raw = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  try {
    work();
  } catch (...) {
    cudaStreamEndCapture(stream, &raw);
    throw;
  }
  check(cudaStreamEndCapture(stream, &raw));
  const std::shared_ptr<CUgraph_st> owner(raw, cudaGraphDestroy);

  Graph graph;
  check(cudaGraphGetNodes(raw, nullptr, &graph.nodes));
  if (graph.nodes > 1) {
    size_t count = graph.nodes * graph.nodes;
    std::vector<cudaGraphNode_t> ends(2 * count);
    std::vector<cudaGraphEdgeData> edges(count);
    check(cudaGraphGetEdges(raw, ends.data(), ends.data() + count, edges.data(), &count));
    for (size_t i = 0; i < count; ++i) {
      graph.programmatic_edges += edges[i].type == cudaGraphDependencyTypeProgrammatic;
    }
  }
  graph.launch = [owner, stream] {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, owner.get()));
    check(cudaGraphLaunch(executable, stream));
    check(cudaStreamSynchronize(stream));
    check(cudaGraphExecDestroy(executable));
  };
  return graph;
}

void transfer_late(void* stream, const std::vector<Transfer>& transfers) {
  Transfers list{};
  if (transfers.size() > std::size(list.each)) throw std::length_error("too many transfers");
  std::copy(transfers.begin(), transfers.end(), list.each);
  transfer_late_kernel<<<1, 1024, 0, static_cast<cudaStream_t>(stream)>>>(list);
  check(cudaGetLastError());
}

}  // namespace ops_test::gpu
