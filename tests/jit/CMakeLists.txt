file(GLOB jit_test_sources CONFIGURE_DEPENDS *_test.cpp)
archload_add_test(jit_tests SOURCES ${jit_test_sources} LIBRARIES archload::archload)
