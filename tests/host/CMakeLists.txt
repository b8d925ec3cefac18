# Designated initialisers leave out the public Options' other fields on purpose.
add_compile_options(-Wno-missing-field-initializers)

file(GLOB host_test_sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER host_test_sources EXCLUDE REGEX "/(arm|threads|call_path|applications)_test.cpp$")
archload_add_test(host_tests SOURCES ${host_test_sources} ../fuzz/properties.cpp
  LIBRARIES archload::archload archload_core ${CMAKE_DL_LIBS}
  DEPENDS test_ops test_ops_shared returning_ops)

add_subdirectory(first_release)

# Apart, so that the ThreadSanitizer build needs no more than this.
archload_add_test(thread_tests NO_COMMAND SOURCES threads_test.cpp
  LIBRARIES archload::archload DEPENDS test_ops)

if(NOT ARCHLOAD_SANITIZE)
  archload_add_test(arm_tests NO_COMMAND SOURCES arm_test.cpp
    LIBRARIES archload::archload ${CMAKE_DL_LIBS} DEPENDS test_ops)
  archload_add_test(call_path_tests SOURCES call_path_test.cpp
    LIBRARIES archload::archload ${CMAKE_DL_LIBS} DEPENDS test_ops)
endif()

if(TARGET archload_demo)
  archload_add_test(application_tests SOURCES applications_test.cpp
    LIBRARIES archload::archload DEPENDS archload_demo)
endif()

# Never built: it gives the linter the flags of a file that only the fuzzers' build has.
add_library(linted_fuzz_target OBJECT EXCLUDE_FROM_ALL ../fuzz/fuzz_target.cpp)
target_link_libraries(linted_fuzz_target PRIVATE archload_core test_support)
