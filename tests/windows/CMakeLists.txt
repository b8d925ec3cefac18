# The driver is taken from System32 alone, and this one is the build's own.
set(system32 "${ARCHLOAD_WINE_PREFIX}/drive_c/windows/system32")
add_custom_target(stand_ins_in_system32 ALL
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different
    $<TARGET_FILE:stand_in_driver> $<TARGET_FILE:stand_in_nvml> "${system32}"
  VERBATIM)
add_dependencies(stand_ins_in_system32 stand_in_driver stand_in_nvml)

set(launchers "${CMAKE_CURRENT_BINARY_DIR}/launchers")
find_program(ARCHLOAD_TEST_FATBIN_NVCC nvcc HINTS /usr/local/cuda/bin)
function(add_launcher variant)
  set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/${variant}.fatbin")
  list(TRANSFORM ARGN PREPEND -gencode=)
  add_custom_command(OUTPUT "${fatbin}" DEPENDS kernel.cu VERBATIM
    COMMAND "${ARCHLOAD_TEST_FATBIN_NVCC}" -fatbin --no-compress ${ARGN}
      "${CMAKE_CURRENT_SOURCE_DIR}/kernel.cu" -o "${fatbin}")
  add_library(launcher_${variant} MODULE launcher.c "${fatbin}")
  target_compile_definitions(launcher_${variant} PRIVATE
    FATBIN="${fatbin}" $<$<STREQUAL:${variant},sm90>:FAST>)
  target_link_libraries(launcher_${variant} PRIVATE archload::plugin stand_in_driver)
  target_link_options(launcher_${variant} PRIVATE -s)
  set_target_properties(launcher_${variant} PROPERTIES
    PREFIX "" OUTPUT_NAME launcher LIBRARY_OUTPUT_DIRECTORY "${launchers}/${variant}")
endfunction()
if(ARCHLOAD_TEST_FATBIN_NVCC)
  add_launcher(sm90 arch=compute_90a,code=sm_90a)
  add_launcher(sm100 arch=compute_100,code=sm_100 arch=compute_120,code=sm_120)
  add_launcher(generic arch=compute_75,code=compute_75)
endif()

# Beside archload.dll, as Windows has no RPATH.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>)

set(shared search_order choosing options damaged_files cli calls returns threads)
list(TRANSFORM shared REPLACE ".+" "../host/\\0_test.cpp")
file(GLOB own CONFIGURE_DEPENDS *_test.cpp)
add_compile_definitions(ARCHLOAD_TEST_LAUNCHERS="${launchers}")
archload_add_test(host_tests SOURCES ${shared} ${own}
  LIBRARIES archload::archload "${ARCHLOAD_LIBZIP}" DEPENDS test_ops returning_ops
  ALONE WindowsWithoutDriver.*)
