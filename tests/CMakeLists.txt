find_package(nlohmann_json REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

function(add_stand_in target name windows_name source)
  add_library(${target} SHARED ${source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/stand_in")
  if(WIN32)
    set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${windows_name})
  endif()
endfunction()
add_stand_in(stand_in_driver cuda nvcuda support/stand_in_driver.c)
add_stand_in(stand_in_nvml nvidia-ml nvml support/stand_in_nvml.c)

string(TOLOWER "${CMAKE_SYSTEM_NAME}" system)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp support/${system}/*.cpp)
add_library(test_support STATIC ${support_sources})
target_compile_features(test_support PUBLIC cxx_std_20)
# Optimised, the tests take several times longer to compile than they could ever save.
target_compile_options(test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(test_support PUBLIC
  ARCHLOAD_TEST_ON_WINDOWS=$<BOOL:${WIN32}>
  ARCHLOAD_TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  ARCHLOAD_TEST_BUILD_DIR="${PROJECT_BINARY_DIR}"
  ARCHLOAD_TEST_C_COMPILER="${CMAKE_C_COMPILER}"
  ARCHLOAD_TEST_CXX_COMPILER="${CMAKE_CXX_COMPILER}"
  ARCHLOAD_TEST_CMAKE="${CMAKE_COMMAND}"
  ARCHLOAD_TEST_GENERATOR="${CMAKE_GENERATOR}"
  # Empty without nvcc.
  ARCHLOAD_TEST_NVCC="$<$<BOOL:${CMAKE_CUDA_COMPILER_LOADED}>:${CMAKE_CUDA_COMPILER}>")
target_link_libraries(test_support PUBLIC GTest::gtest nlohmann_json::nlohmann_json)
add_dependencies(test_support stand_in_driver stand_in_nvml)
archload_compile_by_folder(test_support)

# archload_add_test(NAME [NO_COMMAND] SOURCES file... [LIBRARIES target...] [DEPENDS target...]
#   [ALONE filter of the tests that no other may run beside])
function(archload_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg NO_COMMAND ALONE "SOURCES;LIBRARIES;DEPENDS")
  if(NOT arg_NO_COMMAND AND NOT ARCHLOAD_BUILD_COMMAND)
    return()
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main ${arg_LIBRARIES})
  add_dependencies(${name} test_support ${arg_DEPENDS})
  if(NOT arg_NO_COMMAND)
    add_dependencies(${name} archload_cli)
  endif()
  archload_compile_by_folder(${name})
  set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${name} TIMEOUT 600)
  gtest_discover_tests(${name} TEST_FILTER "-${arg_ALONE}" ${discovery})
  if(arg_ALONE)
    gtest_discover_tests(${name} TEST_FILTER "${arg_ALONE}" ${discovery} RUN_SERIAL ON)
  endif()
endfunction()

add_subdirectory(host/plugins)
if(WIN32)
  add_subdirectory(windows)
  return()
endif()
add_subdirectory(host)
if(ARCHLOAD_BUILD_COMMAND)
  add_subdirectory(audit)
  add_subdirectory(slim)
  add_subdirectory(jit)
  add_subdirectory(authors)
endif()
if(ARCHLOAD_BUILD_COMMON_OPS)
  add_subdirectory(ops)
endif()
