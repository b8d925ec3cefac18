set(plugin_root "${PROJECT_BINARY_DIR}/tests/plugins")
archload_add_plugin(test_ops SOURCES test_ops.cu CPU ON OUTPUT_ROOT "${plugin_root}" NO_INSTALL)
# The same plugin by another target's name, so its file is renamed back.
archload_add_plugin(test_ops_shared SOURCES test_ops.cu CPU ON EXCLUDE sm90 sm100
  CUDA_RUNTIME shared OUTPUT_ROOT "${plugin_root}_shared_runtime" NO_INSTALL)
set_target_properties(test_ops_shared_generic PROPERTIES OUTPUT_NAME test_ops)
archload_add_plugin(returning_ops SOURCES returning_ops.cpp
  OUTPUT_ROOT "${plugin_root}_returning" NO_INSTALL)
