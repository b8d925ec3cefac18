# archload_add_plugin(NAME SOURCES file... [CPU ON|OFF] [GPU_ONLY]
#   [EXCLUDE sm90|sm100|generic...] [MIN_ARCH 80] [TAG cu13] [CUDA_RUNTIME static|shared]
#   [CUDA_SOURCES file...] [INCLUDE_DIRECTORIES dir...] [DEFINITIONS def...]
#   [CUDA_OPTIONS option...] [LIBRARIES library...]
#   [OUTPUT_ROOT dir] [INSTALL_ROOT dir | NO_INSTALL])
#
# archload_add_variant(NAME FOLDER
#   [ARCHITECTURES 80 90a 100f 75-ptx...] [MATH fast|precise] [CPU ON|OFF] [TAG cu13]
#   [CUDA_RUNTIME static|shared] [SOURCES file...] [CUDA_SOURCES file...]
#   [INCLUDE_DIRECTORIES dir...] [DEFINITIONS def...] [CUDA_OPTIONS option...]
#   [LIBRARIES library...])
#
# The target NAME builds every variant, and its ARCHLOAD_VARIANTS property lists their targets,
# which are named NAME_FOLDER, or NAME_FOLDER_TAG. docs/authors/cmake.md has the rest.
include_guard(GLOBAL)
cmake_policy(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/ArchloadCuda.cmake")

macro(archload_add_plugin)
  archload_enable_cuda()
  _archload_add_plugin(${ARGV})
endmacro()

# The plugin's own name, unless CMake keeps that for itself.
function(_archload_plugin_target result name)
  if(name MATCHES "^(all|clean|help|install|package|test)$")
    string(APPEND name _plugin)
  endif()
  set(${result} ${name} PARENT_SCOPE)
endfunction()

# Parses into arg_*, with the keywords that both functions take.
macro(_archload_parse function positional flags values lists)
  set(shared_lists SOURCES CUDA_SOURCES INCLUDE_DIRECTORIES DEFINITIONS CUDA_OPTIONS LIBRARIES)
  cmake_parse_arguments(PARSE_ARGV ${positional} arg
    "${flags}" "TAG;CUDA_RUNTIME;CPU;${values}" "${shared_lists};${lists}")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  _archload_plugin_target(plugin "${name}")
  foreach(keyword SOURCES CUDA_SOURCES INCLUDE_DIRECTORIES)
    # Not what starts with "/", "C:" or a generator expression.
    list(TRANSFORM arg_${keyword} PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" REGEX "^[^/$]([^:]|$)")
  endforeach()
endmacro()

function(_archload_add_plugin name)
  _archload_parse(archload_add_plugin 1 "NO_INSTALL;GPU_ONLY" "MIN_ARCH;OUTPUT_ROOT;INSTALL_ROOT" EXCLUDE)
  foreach(keyword ARCHITECTURES MATH)
    if(keyword IN_LIST ARGN)
      message(FATAL_ERROR "archload_add_plugin(${name}): ${keyword} belongs to archload_add_variant")
    endif()
  endforeach()
  if(NOT name MATCHES "^[A-Za-z0-9_][-A-Za-z0-9_]*$")
    message(FATAL_ERROR "archload_add_plugin: '${name}' must be letters, digits, '_' and '-'")
  endif()
  if(NOT DEFINED arg_MIN_ARCH)
    set(arg_MIN_ARCH 0)
  elseif(NOT arg_MIN_ARCH MATCHES "^[0-9][0-9][0-9]?$")
    message(FATAL_ERROR "archload_add_plugin(${name}): MIN_ARCH is a number such as 80")
  endif()
  if(NOT arg_OUTPUT_ROOT)
    set(arg_OUTPUT_ROOT "${PROJECT_BINARY_DIR}/lib/archload")
  endif()
  if(NOT arg_INSTALL_ROOT AND NOT arg_NO_INSTALL)
    set(arg_INSTALL_ROOT lib/archload)
  endif()

  if(arg_GPU_ONLY AND arg_CPU)
    message(FATAL_ERROR "archload_add_plugin(${name}): GPU_ONLY and CPU ON exclude each other")
  elseif(arg_GPU_ONLY)
    set(arg_CPU OFF)
  endif()

  add_custom_target(${plugin})
  foreach(keyword IN LISTS shared_lists ITEMS
      TAG CUDA_RUNTIME MIN_ARCH OUTPUT_ROOT INSTALL_ROOT CPU)
    set_property(TARGET ${plugin} PROPERTY ARCHLOAD_${keyword} "${arg_${keyword}}")
  endforeach()

  set(folders sm90 sm100 generic)
  foreach(folder IN LISTS arg_EXCLUDE)
    if(NOT folder MATCHES "^(sm90|sm100|generic)$")
      message(FATAL_ERROR "archload_add_plugin(${name}): cannot EXCLUDE '${folder}'. "
        "The default variants are sm90, sm100 and generic.")
    endif()
    list(REMOVE_ITEM folders ${folder})
  endforeach()
  foreach(folder IN LISTS folders)
    archload_add_variant(${name} ${folder})
  endforeach()
endfunction()

function(archload_add_variant name folder)
  _archload_parse(archload_add_variant 2 "" MATH ARCHITECTURES)
  if(NOT TARGET ${plugin})
    message(FATAL_ERROR "archload_add_variant(${name}): call archload_add_plugin(${name}) first")
  endif()
  if(NOT folder MATCHES "^(generic|sm[0-9][0-9][0-9]?[af]?)$")
    message(FATAL_ERROR "archload_add_variant(${name}): the host never looks in '${folder}'. "
      "Name the folder generic, or like sm80, sm90a or sm100f.")
  endif()
  _archload_fill_variant_defaults()

  set(sources ${arg_SOURCES} ${arg_CUDA_SOURCES})
  set(cuda_files ${sources})
  list(FILTER cuda_files INCLUDE REGEX "\\.cu$")
  if(ARCHLOAD_CUDA AND CMAKE_CUDA_COMPILER_LOADED AND cuda_files)
    set(with_cuda TRUE)
    if(NOT arg_ARCHITECTURES)
      _archload_default_architectures(arg_ARCHITECTURES ${folder} ${arg_MIN_ARCH})
    endif()
    if(NOT arg_ARCHITECTURES)
      message(STATUS "${name}: no ${folder} variant, as it is below MIN_ARCH or unknown to nvcc")
      return()
    endif()
  elseif(folder STREQUAL "generic" AND (arg_CPU OR arg_CPU STREQUAL ""))
    set(with_cuda FALSE)
    set(arg_CPU ON)
    set(sources ${arg_SOURCES})
    if(cuda_files)
      message(STATUS "${name}: the generic variant has CPU code alone, as it is built without nvcc")
      set_source_files_properties(${cuda_files} PROPERTIES LANGUAGE CXX)
    endif()
  else()
    if(cuda_files OR folder STREQUAL "generic")
      message(STATUS "${name}: no ${folder} variant, as it is built without nvcc")
    endif()
    return()
  endif()
  if(NOT sources)
    message(FATAL_ERROR "${name}: the ${folder} variant has no SOURCES. CUDA_SOURCES need nvcc.")
  endif()
  _archload_resolve_cuda_libraries()

  string(JOIN _ target ${name} ${folder} ${arg_TAG})
  if(TARGET ${target})
    message(FATAL_ERROR "archload_add_variant(${name}): ${target} exists already. "
      "EXCLUDE the default ${folder} from archload_add_plugin, or give this one a TAG.")
  endif()
  add_library(${target} MODULE ${sources})
  _archload_configure_variant()
  if(with_cuda)
    _archload_configure_cuda()
  endif()

  add_dependencies(${plugin} ${target})
  set_property(TARGET ${plugin} APPEND PROPERTY ARCHLOAD_VARIANTS ${target})
  if(arg_INSTALL_ROOT)
    install(TARGETS ${target} LIBRARY DESTINATION "${arg_INSTALL_ROOT}/${folder}" COMPONENT ${folder})
  endif()
endfunction()

# Completes a variant's arg_* from its plugin's settings and its folder's name.
macro(_archload_fill_variant_defaults)
  foreach(keyword IN LISTS shared_lists)
    get_property(inherited TARGET ${plugin} PROPERTY ARCHLOAD_${keyword})
    list(PREPEND arg_${keyword} ${inherited})
  endforeach()
  foreach(keyword TAG CUDA_RUNTIME MIN_ARCH OUTPUT_ROOT INSTALL_ROOT)
    if(NOT DEFINED arg_${keyword})
      get_property(arg_${keyword} TARGET ${plugin} PROPERTY ARCHLOAD_${keyword})
    endif()
  endforeach()
  # The manifest must not call such a build precise.
  if(arg_CUDA_OPTIONS MATCHES "-use_fast_math")
    if(arg_MATH STREQUAL "precise")
      message(FATAL_ERROR "${name}: ${folder} has MATH precise, and --use_fast_math among its options")
    endif()
    set(arg_MATH fast)
  elseif(NOT DEFINED arg_MATH AND folder STREQUAL "sm90")
    set(arg_MATH fast)
  elseif(NOT DEFINED arg_MATH)
    set(arg_MATH precise)
  elseif(NOT arg_MATH MATCHES "^(fast|precise)$")
    message(FATAL_ERROR "${name}: MATH is fast or precise, not '${arg_MATH}'")
  endif()
  # Empty where nobody has said: only a build without CUDA is then known to be safe on the CPU.
  if(NOT DEFINED arg_CPU)
    set(arg_CPU "")
    if(folder MATCHES "^(sm100|generic)$")
      get_property(said TARGET ${plugin} PROPERTY ARCHLOAD_CPU)
      set(arg_CPU "${said}")
    endif()
  endif()
  if(NOT arg_CUDA_RUNTIME)
    set(arg_CUDA_RUNTIME static)
  elseif(NOT arg_CUDA_RUNTIME MATCHES "^(static|shared)$")
    message(FATAL_ERROR "${name}: CUDA_RUNTIME is static or shared, not '${arg_CUDA_RUNTIME}'")
  endif()
endmacro()

# CUDA::cublas and the like need no find_package, and a build without nvcc leaves them out.
macro(_archload_resolve_cuda_libraries)
  if(NOT with_cuda)
    list(FILTER arg_LIBRARIES EXCLUDE REGEX "^CUDA::")
  elseif(arg_LIBRARIES MATCHES "CUDA::" AND NOT TARGET CUDA::cudart)
    find_package(CUDAToolkit REQUIRED)
  endif()
endmacro()

function(_archload_configure_variant)
  string(JOIN . file_name ${name} ${arg_TAG})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file_name}
    LIBRARY_OUTPUT_DIRECTORY "$<1:${arg_OUTPUT_ROOT}/${folder}>"
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE ${arg_INCLUDE_DIRECTORIES})
  target_compile_definitions(${target} PRIVATE ${arg_DEFINITIONS}
    $<$<STREQUAL:${arg_MATH},fast>:ARCHLOAD_FAST_MATH>
    $<IF:$<BOOL:${arg_CPU}>,ARCHLOAD_WITH_CPU,ARCHLOAD_NO_CPU>)
  target_link_libraries(${target} PRIVATE archload::plugin ${arg_LIBRARIES})
  if(MSVC)
    # Each of these lets the compiler drop the records that no code refers to.
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:/Gw-;/Zc:inline->")
  else()
    target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
    target_link_options(${target} PRIVATE LINKER:--gc-sections)
  endif()
  # A DLL exports only what is marked.
  if(NOT WIN32)
    set(version_script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
    set_property(TARGET ${target} PROPERTY LINK_DEPENDS "${version_script}")
    # -Xlinker, since LINKER: would split a path at its commas.
    target_link_options(${target} PRIVATE "SHELL:-Xlinker \"--version-script=${version_script}\"")
  endif()
endfunction()

function(_archload_configure_cuda)
  _archload_gencode_options(options ${arg_ARCHITECTURES})
  list(APPEND options -Xfatbin=-compress-all)
  if(arg_MATH STREQUAL "fast")
    list(APPEND options --use_fast_math)
  endif()
  # As one group, or CMake would drop the second -Xptxas of "-Xptxas -v -Xptxas -O3".
  list(APPEND options ${arg_CUDA_OPTIONS})
  list(TRANSFORM options REPLACE "([\"'\\\\ ])" "\\\\\\1")
  list(JOIN options " " options)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:SHELL:${options}>")
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" version "${CMAKE_CUDA_COMPILER_VERSION}")
  target_compile_definitions(${target} PRIVATE ARCHLOAD_WITH_CUDA ARCHLOAD_CUDA_VERSION=${version})
  target_compile_features(${target} PRIVATE cuda_std_17)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  set_target_properties(${target} PROPERTIES
    CUDA_ARCHITECTURES OFF CUDA_RUNTIME_LIBRARY ${arg_CUDA_RUNTIME})
endfunction()
