/* A plugin that holds nvcc's fatbin as nvcc would place it, and launches through the driver. */
#include <archload/plugin.h>

#ifdef FAST
#define MATH "fast"
#else
#define MATH "precise"
#endif

ARCHLOAD_IN_MANIFEST static const char manifest[] =
    "name=launcher\0version=1.0\0abi=1\0math=" MATH "\0cuda=13.0\0cpu=0";
ARCHLOAD_DECLARE_OP(launch_record, "launch(Tensor! out)");

__asm__(".section .nv_fatb, \"dr\"\n.balign 16\nfatbin: .incbin \"" FATBIN "\"\n.text");
extern const char fatbin[];

__attribute__((used, section(".nvFatBi"))) static const struct {
  int magic, version;
  const void *container, *unused;
} wrapper = {0x466243B1, 1, fatbin, NULL};

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxSetCurrent(void* context);
int cuModuleLoadData(void** module, const void* image);
int cuModuleGetFunction(void** function, void* module, const char* name);
int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void* stream, void** parameters, void** extra);

static archload_status launch(const archload_frame* frame) {
  void *context = NULL, *module = NULL, *function = NULL;
  void* out = frame->args[0].as.tensor->data;
  void* parameters[] = {(void*)&out};
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, frame->device.index) ||
      cuCtxSetCurrent(context) || cuModuleLoadData(&module, wrapper.container) ||
      cuModuleGetFunction(&function, module, "count_threads") ||
      cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, frame->stream, parameters, NULL)) {
    frame->set_error(frame, "the driver refused the kernel");
    return ARCHLOAD_INTERNAL_ERROR;
  }
  return ARCHLOAD_OK;
}

const archload_plugin_table* archload_plugin_entry(uint32_t host_abi_version) {
  static const archload_op_def def = {.size = sizeof def, .record = launch_record, .call = launch};
  static const archload_op_def* const ops[] = {&def, NULL};
  static const archload_plugin_table table = {
      .size = sizeof table, .abi_version = 1, .manifest = manifest, .ops = ops};
  return host_abi_version >= 1 ? &table : NULL;
}
