archload_add_test(audit_tests SOURCES folder_test.cpp wheel_test.cpp LIBRARIES "${ARCHLOAD_LIBZIP}")
target_include_directories(audit_tests SYSTEM PRIVATE "${ARCHLOAD_LIBZIP_INCLUDE_DIR}")
