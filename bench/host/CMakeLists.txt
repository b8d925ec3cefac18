archload_add_plugin(bench_ops SOURCES bench_ops.cpp OUTPUT_ROOT "${CMAKE_CURRENT_BINARY_DIR}" NO_INSTALL)

add_executable(host_bench call_cost.cpp first_use.cpp)
target_compile_features(host_bench PRIVATE cxx_std_20)
target_compile_definitions(host_bench PRIVATE BENCH_ROOT="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(host_bench PRIVATE archload::archload benchmark::benchmark ${CMAKE_DL_LIBS})
add_dependencies(host_bench bench_ops)
