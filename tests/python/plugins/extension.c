/* An ordinary extension module, for import_variant. The tests define NAME, LABEL and the rest. */
#include <Python.h>
#include <stdint.h>

#ifndef NAME
#define NAME ops
#define LABEL ""
#endif

#define JOIN(a, b) a##b
#define ENTRY(name) JOIN(PyInit_, name)

#ifdef _WIN32
#define CONTAINERS ".nv_fatb"
#define WRAPPERS ".nvFatBi"
#else
#define CONTAINERS ".nv_fatbin"
#define WRAPPERS ".nvFatBinSegment"
#endif

#ifdef SASS /* the headers that nvcc would write for one image, such as 90 */
__attribute__((used, aligned(8), section(CONTAINERS))) static const uint32_t container[20] = {
    0xBA55ED50, 0x100001, 64, 0, 2, 64, [11] = SASS};
__attribute__((used, aligned(8), section(WRAPPERS))) static struct {
  uint32_t magic, version;
  const void *container, *unused;
} wrapper = {0x466243B1, 1, container, NULL};
#endif

#ifdef PLUGIN /* also a plugin of that name, with no ops */
#define ARCHLOAD_CUDA_VERSION 12.0
#include <archload/plugin.h>
#pragma weak PyModule_Create2 /* so that it loads without Python */
#pragma weak PyModule_AddStringConstant
ARCHLOAD_DECLARE_MANIFEST(manifest, PLUGIN, "1.0");
static const archload_op_def* const no_ops[] = {NULL};
static const archload_plugin_table table = {sizeof table, 1, manifest, no_ops, NULL};
const archload_plugin_table* archload_plugin_entry(uint32_t host_abi_version) {
  return host_abi_version > 0 ? &table : NULL;
}
#endif

#ifdef CALLS
int CALLS(int);
#endif

#ifndef QUIET
__attribute__((constructor)) static void announce(void) {
  printf("loaded %s%s\n", LABEL, PyGILState_Check() ? "" : " without the GIL");
  fflush(stdout);
}
#endif

PyMODINIT_FUNC ENTRY(NAME)(void) {
#ifdef CALLS
  CALLS(0);
#endif
#ifdef FAILS
  return PyErr_Format(PyExc_RuntimeError, "registered twice");
#else
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ops", .m_size = -1};
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddStringConstant(module, "label", LABEL);
  return module;
#endif
}
