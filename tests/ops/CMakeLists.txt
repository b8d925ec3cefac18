file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(ops_test backend.cpp cases.cpp instance.cpp judge.cpp ${tests})
target_compile_features(ops_test PRIVATE cxx_std_20)
target_link_libraries(ops_test PRIVATE archload::archload GTest::gtest_main)
target_include_directories(ops_test PRIVATE
  "${PROJECT_SOURCE_DIR}/plugins/common_ops" "${PROJECT_SOURCE_DIR}/sm100")
add_dependencies(ops_test common_ops)
# Only the code that loops over elements is worth the time that optimising takes.
set_source_files_properties(errors_test.cpp rules_test.cpp tuning_test.cpp variants_test.cpp backend.cpp
  PROPERTIES COMPILE_OPTIONS -O0)

get_target_property(variants common_ops ARCHLOAD_VARIANTS)
list(TRANSFORM variants REPLACE "common_ops_(.*)" "\"\\1\"")
list(JOIN variants "," variants)
set_source_files_properties(backend.cpp PROPERTIES COMPILE_DEFINITIONS "BUILT_VARIANTS=${variants}")

if(ARCHLOAD_CUDA AND CMAKE_CUDA_COMPILER_LOADED)
  target_sources(ops_test PRIVATE gpu.cu)
  target_link_libraries(ops_test PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(ops_test PROPERTIES CUDA_ARCHITECTURES "75-virtual;90" CUDA_STANDARD 17)
else()
  target_sources(ops_test PRIVATE no_gpu.cpp)
endif()

gtest_discover_tests(ops_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
  PROPERTIES LABELS ops_test TIMEOUT 600)

if(ARCHLOAD_CUDA AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
  add_test(NAME ops.no_system_call COMMAND "${CMAKE_COMMAND}" "-DNVCC=${CMAKE_CUDA_COMPILER}"
    "-DSOURCE=${PROJECT_SOURCE_DIR}/plugins/common_ops/attention/bulk_rotary.cu"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/no_system_call.cmake")
endif()
