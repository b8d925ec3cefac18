extern "C" __global__ void count_threads(int* out) { atomicAdd(out, 1); }
