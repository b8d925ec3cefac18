file(GLOB jit_test_sources CONFIGURE_DEPENDS *_test.cpp)
archload_add_test(jit_tests SOURCES ${jit_test_sources} LIBRARIES archload::archload)
set_target_properties(jit_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Never built: it gives the linter the flags of the files that the unity build hides.
add_library(linted_jit_tests OBJECT EXCLUDE_FROM_ALL ${jit_test_sources})
target_link_libraries(linted_jit_tests PRIVATE archload::archload test_support)
