# Designated initialisers leave out the other fields on purpose.
add_compile_options(-Wno-missing-field-initializers)

file(GLOB slim_test_sources CONFIGURE_DEPENDS *.cpp)
include_directories(SYSTEM
  "${ARCHLOAD_LIBZIP_INCLUDE_DIR}" "${ARCHLOAD_LZ4_INCLUDE_DIR}" "${ARCHLOAD_ZSTD_INCLUDE_DIR}")
archload_add_test(slim_tests
  SOURCES ${slim_test_sources} ../fuzz/forged.cpp ../fuzz/properties.cpp ../fuzz/rewrite_properties.cpp
  LIBRARIES archload_images "${ARCHLOAD_LIBZIP}")
