add_executable(jit_bench source_build.cpp)
target_include_directories(jit_bench PRIVATE ..)
target_link_libraries(jit_bench PRIVATE archload_core benchmark::benchmark)
# Beside the command, as the host finds its headers from its own path.
set_target_properties(jit_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_dependencies(jit_bench archload_cli)
