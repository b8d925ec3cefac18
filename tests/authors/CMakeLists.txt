archload_add_test(author_tests SOURCES cmake_test.cpp declarations_test.cpp projects_test.cpp
  verify_test.cpp LIBRARIES archload::archload)
if(TARGET common_ops)
  add_dependencies(author_tests common_ops)
endif()

# Never built. It tells the linters how to compile what the tests build as an author would.
add_library(linted_sources OBJECT EXCLUDE_FROM_ALL
  ../../examples/c_plugin/c_plugin.c ../../templates/my_plugin/tests/swish_test.cc)
target_link_libraries(linted_sources PRIVATE archload::plugin test_support)
