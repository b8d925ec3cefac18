# Compiles the files of each of a target's folders as one. They include the same headers, which are
# most of what there is to compile. So a name in an unnamed namespace is unique within its folder.
function(archload_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" ABSOLUTE)
    file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${folder}")
    cmake_path(GET folder PARENT_PATH folder)
    string(REGEX REPLACE "/(linux|windows)$" "" folder "${folder}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  # GCC takes an included .cpp file for a header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

  # Never built: it gives each file's flags to editors, and to a linter that is run on it alone.
  add_library(${target}_apart OBJECT EXCLUDE_FROM_ALL ${sources})
  foreach(property INCLUDE_DIRECTORIES SYSTEM_INCLUDE_DIRECTORIES COMPILE_DEFINITIONS
      COMPILE_FEATURES COMPILE_OPTIONS LINK_LIBRARIES)
    get_property(value TARGET ${target} PROPERTY ${property})
    set_property(TARGET ${target}_apart PROPERTY ${property} "${value}")
  endforeach()
endfunction()
