if(ARCHLOAD_BUILD_COMMON_OPS)
  add_subdirectory(demo)
  add_subdirectory(hello)
endif()
