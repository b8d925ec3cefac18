option(ARCHLOAD_COMMON_OPS_NATIVE "Build common_ops only for this machine's CPU and GPUs" OFF)

# A family's folder is all that it needs to be built.
file(GLOB checks CONFIGURE_DEPENDS *.cpp */*.cpp)
file(GLOB cpu_code CONFIGURE_DEPENDS cpu/*.cpp */cpu.cpp)
file(GLOB kernels CONFIGURE_DEPENDS */*.cu)
list(REMOVE_ITEM checks ${cpu_code})

set(variants ${ARCHLOAD_COMMON_OPS_VARIANTS})
set(common_ops_architectures "")
if(ARCHLOAD_COMMON_OPS_NATIVE)
  include(native.cmake)
endif()

# Each variant's folder adds its own build, so the defaults are left out here.
archload_add_plugin(common_ops EXCLUDE sm90 sm100 generic CPU ON
  SOURCES ${checks} CUDA_SOURCES ${kernels} INCLUDE_DIRECTORIES .
  DEFINITIONS COMMON_OPS_VERSION="${PROJECT_VERSION}")

# The same in every variant that has it, so it is compiled once.
add_library(common_ops_cpu OBJECT ${cpu_code})
set_target_properties(common_ops_cpu PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(common_ops_cpu PRIVATE .)
target_link_libraries(common_ops_cpu PRIVATE archload::plugin)
# Rotary embedding rounds each product, which a fused multiply-add would skip. The rest lets loops
# be vectorised, and changes no result.
target_compile_options(common_ops_cpu PRIVATE
  -ffp-contract=off -fno-trapping-math -fno-math-errno $<$<NOT:$<CONFIG:Debug>>:-O3>)

foreach(variant IN LISTS variants)
  if(variant STREQUAL "generic")
    # Precise math, as PTX that any GPU's driver can compile.
    archload_add_variant(common_ops generic LIBRARIES common_ops_cpu)
  elseif(variant MATCHES "^sm[0-9]+[af]?$" AND IS_DIRECTORY "${PROJECT_SOURCE_DIR}/${variant}")
    add_subdirectory("${PROJECT_SOURCE_DIR}/${variant}" "${variant}")
  else()
    message(FATAL_ERROR
      "ARCHLOAD_COMMON_OPS_VARIANTS: '${variant}' is neither generic nor a folder such as sm90")
  endif()
endforeach()

if(common_ops_cpu_alone)
  set(ARCHLOAD_CUDA OFF)
  archload_add_variant(common_ops generic LIBRARIES common_ops_cpu)
endif()
