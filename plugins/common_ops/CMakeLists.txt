# Each variant's folder adds its own build, so the defaults are left out here.
archload_add_plugin(common_ops EXCLUDE sm90 sm100 generic
  SOURCES plugin.cpp ops/activation.cpp ops/attention.cpp ops/checks.cpp ops/norm.cpp
    ops/selection.cpp
  CUDA_SOURCES gpu/bulk_rotary.cu gpu/elementwise.cu gpu/norm.cu gpu/renorm.cu gpu/rotary.cu
    gpu/router.cu
  INCLUDE_DIRECTORIES .
  DEFINITIONS COMMON_OPS_VERSION="${PROJECT_VERSION}")

set(common_ops_cpu_code "${CMAKE_CURRENT_SOURCE_DIR}/cpu/ops.cpp")
# Rotary embedding rounds each product, which a fused multiply-add would skip.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)

foreach(variant IN LISTS ARCHLOAD_COMMON_OPS_VARIANTS)
  if(variant STREQUAL "generic")
    # The precise variant's math and tuning, as PTX that any GPU's driver can compile.
    archload_add_variant(common_ops generic
      SOURCES "${common_ops_cpu_code}" INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/sm100")
  elseif(variant MATCHES "^(sm90|sm100)$")
    add_subdirectory("${PROJECT_SOURCE_DIR}/${variant}" "${variant}")
  else()
    message(FATAL_ERROR "ARCHLOAD_COMMON_OPS_VARIANTS: '${variant}' is not sm90, sm100 or generic")
  endif()
endforeach()
