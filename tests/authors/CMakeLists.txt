archload_add_test(author_tests SOURCES cmake_test.cpp declarations_test.cpp projects_test.cpp
  verify_test.cpp LIBRARIES archload::archload)
set_target_properties(author_tests PROPERTIES UNITY_BUILD ON)
target_compile_definitions(author_tests PRIVATE ARCHLOAD_TEST_GENERATOR="${CMAKE_GENERATOR}")
if(TARGET common_ops)
  add_dependencies(author_tests common_ops)
endif()

# Never built. It tells the linters how to compile what the tests build as an author would, and the
# files that a unity build hides from them.
file(GLOB unity_sources *_test.cpp ../jit/*_test.cpp)
add_library(linted_sources OBJECT EXCLUDE_FROM_ALL ${unity_sources}
  ../../examples/c_plugin/c_plugin.c ../../templates/my_plugin/tests/swish_test.cc)
target_link_libraries(linted_sources PRIVATE archload::plugin test_support)
target_compile_definitions(linted_sources PRIVATE ARCHLOAD_TEST_GENERATOR="")
