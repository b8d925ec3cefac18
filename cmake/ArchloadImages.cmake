# archload_add_images(TARGET NAME.fatbin file...)
#
# Joins cubins, PTX files and fatbins into NAME.fatbin, for ARCHLOAD_IMAGES in the variant TARGET.
include_guard(GLOBAL)

function(archload_add_images target fatbin)
  if(NOT TARGET ${target} OR NOT ARGN)
    message(FATAL_ERROR "archload_add_images takes a variant's target such as NAME_generic, "
      "a name for the fatbin, and the files to put in it")
  endif()
  set(files "")
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file)
    list(APPEND files "${file}")
  endforeach()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_images")
  add_custom_command(OUTPUT "${folder}/${fatbin}"
    COMMAND archload::cli fatbin ${files} --output "${folder}/${fatbin}" DEPENDS ${files} VERBATIM)
  # The compiler does not list what the assembler reads.
  get_target_property(sources ${target} SOURCES)
  set_property(SOURCE ${sources} APPEND PROPERTY OBJECT_DEPENDS "${folder}/${fatbin}")
  target_include_directories(${target} PRIVATE "${folder}")
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  # Without nvcc, this is the driver that launching by name takes.
  get_target_property(definitions ${target} COMPILE_DEFINITIONS)
  if(NOT definitions MATCHES "ARCHLOAD_CUDA_VERSION")
    target_compile_definitions(${target} PRIVATE ARCHLOAD_CUDA_VERSION=12.0)
  endif()
endfunction()
