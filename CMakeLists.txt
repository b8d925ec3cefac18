cmake_minimum_required(VERSION 3.25)
project(archload VERSION 0.2.0 LANGUAGES C CXX
  DESCRIPTION "Picks, checks and loads the right build of a GPU plugin for each device")

option(ARCHLOAD_BUILD_COMMAND "Build the archload command" ON)
option(ARCHLOAD_BUILD_COMMON_OPS "Build the common_ops plugin" ON)
option(ARCHLOAD_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(ARCHLOAD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ARCHLOAD_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(ARCHLOAD_BUILD_PYTHON "Build the Python package; needs nanobind" OFF)
set(ARCHLOAD_COMMON_OPS_VARIANTS "sm90;sm100;generic" CACHE STRING "Variants of common_ops to build")
set(ARCHLOAD_SANITIZE "" CACHE STRING "Sanitizers for C and C++ code, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# The build tree mirrors the installed one, so nothing needs installing to be tried.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>")
# GCC 12 sees an overlap in every "text" + std::string.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
if(ARCHLOAD_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${ARCHLOAD_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${ARCHLOAD_SANITIZE})
endif()

add_library(archload_plugin INTERFACE)
add_library(archload::plugin ALIAS archload_plugin)
set_target_properties(archload_plugin PROPERTIES EXPORT_NAME plugin)
# A project in C alone, with archload as its subproject, knows no features of C++.
target_compile_features(archload_plugin INTERFACE "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>")
target_include_directories(archload_plugin INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")

include(cmake/Unity.cmake)
include(cmake/ArchloadPlugin.cmake)
archload_enable_cuda()

if(ARCHLOAD_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

add_subdirectory(host)
if(ARCHLOAD_BUILD_COMMON_OPS)
  add_subdirectory(plugins/common_ops)
endif()
if(ARCHLOAD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(ARCHLOAD_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(ARCHLOAD_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(ARCHLOAD_BUILD_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)
