cmake_minimum_required(VERSION 3.25)
project(my_plugin VERSION 0.1.0 LANGUAGES CXX)

find_package(archload 0.2.0 REQUIRED)

# Builds sm90/, sm100/ and generic/ under lib/archload. Without nvcc, only generic/, for the CPU.
# CPU ON promises that no op hands CPU tensors to a kernel. Remove it if they have no CPU code.
archload_add_plugin(my_plugin SOURCES my_plugin.cu CPU ON)

option(BUILD_TESTING "Build the tests" ON)
if(BUILD_TESTING AND NOT CMAKE_CROSSCOMPILING)
  enable_testing()
  set(root "${PROJECT_BINARY_DIR}/lib/archload")
  add_executable(my_plugin_test tests/swish_test.cc)
  target_link_libraries(my_plugin_test PRIVATE archload::archload)
  add_test(NAME cpu_is_right COMMAND my_plugin_test "${root}")
  add_test(NAME variants_agree COMMAND archload::cli verify my_plugin --root "${root}")
endif()
