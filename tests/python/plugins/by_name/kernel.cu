// Tells how it was launched: its cluster's size, and `value` by way of the end of shared memory.
extern "C" __global__ void tell(int* out, int value, long long shared_bytes) {
  extern __shared__ volatile int shared[];
  int cluster = 0;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster));
#endif
  shared[shared_bytes / 4 - 1] = value;
  out[0] = cluster;
  out[1] = shared[shared_bytes / 4 - 1];
}
