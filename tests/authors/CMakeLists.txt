archload_add_test(author_tests SOURCES cmake_test.cpp projects_test.cpp verify_test.cpp
  LIBRARIES archload::archload)
set_target_properties(author_tests PROPERTIES UNITY_BUILD ON)
target_compile_definitions(author_tests PRIVATE ARCHLOAD_TEST_GENERATOR="${CMAKE_GENERATOR}")
if(TARGET common_ops)
  add_dependencies(author_tests common_ops)
endif()

# The tests build these as an author would. This only tells the linters how they are compiled.
add_library(author_sources OBJECT EXCLUDE_FROM_ALL
  ../../examples/c_plugin/c_plugin.c ../../templates/my_plugin/tests/swish_test.cc)
target_link_libraries(author_sources PRIVATE archload::plugin)
