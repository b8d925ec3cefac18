# There is no compiler under Wine, so all that the tests load is built here.
set(built "${CMAKE_CURRENT_BINARY_DIR}")
add_custom_target(python_test_files ALL)
add_dependencies(python_test_files archload_cli archload_python common_ops stand_ins_in_system32)

# add_test_library(FILE SOURCE DEFINITION...), whose target is python_test_ and the file's stem.
function(add_test_library file source)
  cmake_path(GET file STEM stem)
  set(target python_test_${stem})
  add_library(${target} MODULE ${source})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${file} SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY "${built}/${stem}")
  target_compile_definitions(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE archload::plugin Python::Module)
  add_dependencies(python_test_files ${target})
endfunction()

add_test_library(probe.dll ../plugins/probe.cpp
  ARCHLOAD_CUDA_VERSION=12.0 ARCHLOAD_WITH_CPU)
add_test_library(returning_ops.dll ../../host/plugins/returning_ops.cpp
  ARCHLOAD_CUDA_VERSION=12.0 ARCHLOAD_WITH_CPU)

target_link_options(python_test_returning_ops PRIVATE LINKER:--gc-sections)
add_custom_command(TARGET python_test_returning_ops POST_BUILD VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E make_directory stripped
  COMMAND "${CMAKE_STRIP}" returning_ops/returning_ops.dll -o stripped/returning_ops.dll)

function(add_extension label name)
  add_test_library(${label}.pyd ../plugins/extension.c NAME=${name} LABEL="${label}" ${ARGN})
endfunction()
add_extension(plain ops)
add_extension(sass90 ops SASS=90)
add_extension(sass120 ops SASS=120)
add_extension(stranger other)
add_extension(failing ops FAILS)
add_extension(needs_nvrtc ops CALLS=nvrtcGetErrorString)
target_link_libraries(python_test_needs_nvrtc PRIVATE
  "${ARCHLOAD_WINDOWS_DEPS}/conda/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll")

# The C example as Microsoft's tools would build it: their ABI, their dialect and their linker's
# options, with no GNU construct allowed.
find_program(ARCHLOAD_CLANG clang REQUIRED)
find_program(ARCHLOAD_LLD_LINK lld-link REQUIRED)
set(like_msvc "${ARCHLOAD_CLANG}" --target=x86_64-pc-windows-msvc -U__clang__ -ffreestanding -Werror
  -D__attribute__=only_in_gnu -D__asm__=only_in_gnu -I "${PROJECT_SOURCE_DIR}/include")
set(c_plugin "${PROJECT_SOURCE_DIR}/examples/c_plugin/c_plugin.c")
add_custom_command(OUTPUT msvc/c_plugin.dll DEPENDS "${c_plugin}" DEPFILE c_plugin.d VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E make_directory msvc
  COMMAND ${like_msvc} -O2 -c "${c_plugin}" -o c_plugin.obj -MD -MF c_plugin.d -MT msvc/c_plugin.dll
  # Without the C runtime, which would define the mark of code that uses floats.
  COMMAND "${ARCHLOAD_LLD_LINK}" /dll /noentry /nodefaultlib /opt:ref c_plugin.obj
    /alternatename:_fltused=archload_plugin_entry /out:msvc/c_plugin.dll)
add_custom_target(python_test_msvc ALL DEPENDS msvc/c_plugin.dll)

add_test(NAME headers.msvc_dialect COMMAND ${like_msvc} -std=c++17 -fsyntax-only
  -isystem "${CMAKE_CURRENT_SOURCE_DIR}/msvc_library" -include archload/floats.hpp
  "${PROJECT_SOURCE_DIR}/tests/host/plugins/returning_ops.cpp")

include(ExternalProject)
ExternalProject_Add(python_test_application DEPENDS archload archload_cli common_ops BUILD_ALWAYS ON
  SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/application" BINARY_DIR "${built}/application"
  CMAKE_ARGS "-DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE}" -DARCHLOAD_CUDA=OFF
    "-DARCHLOAD_WINDOWS_DEPS=${ARCHLOAD_WINDOWS_DEPS}" "-DCMAKE_INSTALL_PREFIX=${built}/shipped"
    "-Darchload_DIR=${PROJECT_BINARY_DIR}/lib/cmake/archload")

function(add_pytest name)
  add_test(NAME ${name} COMMAND "${Python_EXECUTABLE}" -m pytest -p no:cacheprovider ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/..")
  # Wine's drive Z: is the root folder. Without bytecode, imports take most of the time.
  set(variables "PYTHONPATH=Z:${PROJECT_BINARY_DIR}/python" "PYTHONPYCACHEPREFIX=Z:${built}/pycache"
    PYTHONDONTWRITEBYTECODE= "ARCHLOAD_TEST_BUILD_DIR=Z:${PROJECT_BINARY_DIR}")
  set_tests_properties(${name} PROPERTIES
    LABELS python COST 100 TIMEOUT 900 ENVIRONMENT "${variables}")
endfunction()
add_pytest(python.package test_calls.py test_open.py test_ops.py test_returns.py
  -k "not torch and not cupy and not deepgemm")
add_pytest(python.windows windows)
