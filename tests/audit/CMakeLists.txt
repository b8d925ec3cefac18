# Designated initialisers leave out the other fields on purpose.
add_compile_options(-Wno-missing-field-initializers)

file(GLOB audit_test_sources CONFIGURE_DEPENDS *_test.cpp)
include_directories(SYSTEM
  "${ARCHLOAD_LIBZIP_INCLUDE_DIR}" "${ARCHLOAD_LZ4_INCLUDE_DIR}" "${ARCHLOAD_ZSTD_INCLUDE_DIR}")
archload_add_test(audit_tests
  SOURCES ${audit_test_sources} ../fuzz/forged.cpp ../fuzz/image_properties.cpp ../fuzz/properties.cpp
  LIBRARIES archload_images "${ARCHLOAD_LIBZIP}")
