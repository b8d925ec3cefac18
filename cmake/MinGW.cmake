# The toolchain of ./dev windows: MinGW, with the libraries in ARCHLOAD_WINDOWS_DEPS, run by Wine.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARCHLOAD_WINDOWS_DEPS)
set(CMAKE_FIND_ROOT_PATH
  "${ARCHLOAD_WINDOWS_DEPS}/prefix" "${ARCHLOAD_WINDOWS_DEPS}/conda/Library" /usr/x86_64-w64-mingw32)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES "${ARCHLOAD_WINDOWS_DEPS}/prefix/include")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${ARCHLOAD_WINDOWS_DEPS}/prefix/include")

# Unoptimised C++ has more sections than a plain object file can count.
set(CMAKE_CXX_FLAGS_INIT -Wa,-mbig-obj)
# Windows has no libstdc++, libgcc or winpthread of its own.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -static)
endforeach()

set(ARCHLOAD_WINE_PREFIX "${CMAKE_BINARY_DIR}/wine")
get_filename_component(_archload_wine "${CMAKE_CURRENT_LIST_DIR}/../scripts/windows/wine" ABSOLUTE)
set(CMAKE_CROSSCOMPILING_EMULATOR "${_archload_wine}" "${ARCHLOAD_WINE_PREFIX}")

# FindPython runs its interpreter without the emulator, and would be told Windows's paths.
set(_archload_conda "${ARCHLOAD_WINDOWS_DEPS}/conda")
set(Python_EXECUTABLE "${CMAKE_BINARY_DIR}/wine-python")
set(Python_INCLUDE_DIR "${_archload_conda}/include")
set(Python_LIBRARY "${_archload_conda}/libs/python312.lib")
file(CONFIGURE OUTPUT "${Python_EXECUTABLE}" CONTENT [[#!/bin/sh
exec "@_archload_wine@" "@ARCHLOAD_WINE_PREFIX@" "@_archload_conda@/python.exe" "$@"
]] @ONLY)
file(CHMOD "${Python_EXECUTABLE}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
