archload_add_test(jit_tests
  SOURCES cache_test.cpp concurrency_test.cpp gpu_builds_test.cpp rebuild_test.cpp sources_test.cpp
  LIBRARIES archload::archload)
set_target_properties(jit_tests PROPERTIES UNITY_BUILD ON)
