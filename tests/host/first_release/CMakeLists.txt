# include/ holds the first release's headers, and never changes. A plugin and a program are built
# against those and against today's, and each program is run with each plugin on today's host.
set(first_headers "${CMAKE_CURRENT_SOURCE_DIR}/include")
set(current_headers "${PROJECT_SOURCE_DIR}/include")

foreach(release first current)
  add_library(${release}_release_plugin MODULE plugin.cpp)
  set_target_properties(${release}_release_plugin PROPERTIES PREFIX "" OUTPUT_NAME released
    CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_CURRENT_BINARY_DIR}/${release}>")
  add_executable(${release}_release_program program.cpp)
  target_link_libraries(${release}_release_program PRIVATE archload::archload)
  foreach(target ${release}_release_plugin ${release}_release_program)
    target_include_directories(${target} BEFORE PRIVATE "${${release}_headers}")
    target_compile_features(${target} PRIVATE cxx_std_17)
  endforeach()
  foreach(plugin first current)
    add_test(NAME releases.${release}_program_with_${plugin}_plugin
      COMMAND ${release}_release_program "${CMAKE_CURRENT_BINARY_DIR}/${plugin}")
  endforeach()
endforeach()
