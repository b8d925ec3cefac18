# Finds nvcc and turns architecture names into its options.
include_guard(GLOBAL)

set(ARCHLOAD_CUDA AUTO CACHE STRING "Build plugins' CUDA code: ON, OFF, or AUTO for when nvcc is found")

# A macro, because CMake enables languages only at file scope.
macro(archload_enable_cuda)
  if(ARCHLOAD_CUDA AND NOT CMAKE_CUDA_COMPILER_LOADED)
    if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
      find_program(CMAKE_CUDA_COMPILER nvcc
        HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
    endif()
    if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
      # nvcc would take this machine's g++.
      if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
        enable_language(CXX)
        set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
      endif()
      enable_language(CUDA)
    elseif(NOT ARCHLOAD_CUDA STREQUAL "AUTO")
      message(FATAL_ERROR "ARCHLOAD_CUDA is ON but nvcc was not found. Set CUDA_HOME or CUDACXX.")
    endif()
  endif()
endmacro()

# The architectures that this nvcc builds for, as "75;80;...".
function(_archload_known_architectures result)
  get_property(known GLOBAL PROPERTY _ARCHLOAD_KNOWN_ARCHITECTURES)
  if(NOT known)
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code
      OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "[0-9]+" known "${listing}")
    set_property(GLOBAL PROPERTY _ARCHLOAD_KNOWN_ARCHITECTURES "${known}")
  endif()
  set(${result} "${known}" PARENT_SCOPE)
endfunction()

# The architectures that a folder's name implies, from `least` up and as far as nvcc knows them.
function(_archload_default_architectures result folder least)
  _archload_known_architectures(known)
  if(folder STREQUAL "sm100")
    # One image for each family, and one for each Tegra part, which takes no other.
    set(wanted 75 80 87 88 90 100 101 110 120 ${least})
  elseif(folder STREQUAL "generic")
    if(least GREATER 75)
      set(wanted ${least}-ptx)
    else()
      set(wanted 75-ptx)
    endif()
  elseif(folder STREQUAL "sm90")
    set(wanted 90a)
  else()
    string(REGEX REPLACE "^sm" "" wanted "${folder}")
  endif()

  set(architectures "")
  foreach(architecture IN LISTS wanted)
    string(REGEX MATCH "^[0-9]+" number "${architecture}")
    if(number IN_LIST known AND NOT number LESS least)
      list(APPEND architectures ${architecture})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  set(${result} "${architectures}" PARENT_SCOPE)
endfunction()

# Spelt out because CMake 3.25 rejects `f` architectures, and -arch=sm_90a adds plain PTX.
function(_archload_gencode_options result)
  _archload_known_architectures(known)
  set(options "")
  foreach(architecture IN LISTS ARGN)
    # CMake's own spellings.
    string(REGEX REPLACE "-real$" "" architecture "${architecture}")
    string(REGEX REPLACE "-virtual$" "-ptx" architecture "${architecture}")
    if(NOT architecture MATCHES "^(([0-9]+)[af]?)(-ptx)?$")
      message(FATAL_ERROR
        "archload: '${architecture}' is not an architecture. Write 80, 90a, 100f or 75-ptx.")
    endif()
    set(name ${CMAKE_MATCH_1})
    if(NOT CMAKE_MATCH_2 IN_LIST known)
      list(JOIN known ", " known_text)
      message(FATAL_ERROR "archload: nvcc ${CMAKE_CUDA_COMPILER_VERSION} cannot build for "
        "${architecture}. It knows ${known_text}.")
    elseif(CMAKE_MATCH_3)
      list(APPEND options "-gencode=arch=compute_${name},code=compute_${name}")
    else()
      list(APPEND options "-gencode=arch=compute_${name},code=sm_${name}")
    endif()
  endforeach()
  set(${result} "${options}" PARENT_SCOPE)
endfunction()
