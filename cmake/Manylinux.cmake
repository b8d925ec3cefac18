# The toolchain of ./dev arm and ./dev wheel. What it builds needs no more than glibc 2.28.
# ARCHLOAD_MANYLINUX_DEPS is a folder that scripts/manylinux/dependencies.sh has filled. The
# toolchain.cmake there sets it, and includes this file.
set(_archload_deps "${ARCHLOAD_MANYLINUX_DEPS}")
set(CMAKE_SYSTEM_NAME Linux)
get_filename_component(CMAKE_SYSTEM_PROCESSOR "${_archload_deps}" NAME)
set(_archload_triple ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(CMAKE_C_COMPILER "${_archload_deps}/compiler/bin/${_archload_triple}-gcc")
set(CMAKE_CXX_COMPILER "${_archload_deps}/compiler/bin/${_archload_triple}-g++")
set(CMAKE_CUDA_COMPILER "${_archload_deps}/cuda/bin/nvcc")

set(CMAKE_FIND_ROOT_PATH "${_archload_deps}/prefix" "${_archload_deps}/cuda"
  "${_archload_deps}/compiler/${_archload_triple}/sysroot")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
foreach(language C CXX)
  set(CMAKE_${language}_STANDARD_INCLUDE_DIRECTORIES "${_archload_deps}/prefix/include")
endforeach()

# The libstdc++ of such a system has no C++20, so each file holds a hidden copy of what it uses.
# Libraries share the system's unwinder, as an exception may pass through several of them.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,ALL,--gc-sections")
endforeach()
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT
  " -static-libgcc -Wl,-rpath-link,${_archload_deps}/root/lib64")

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR}-static -L "${_archload_deps}/root")
endif()
