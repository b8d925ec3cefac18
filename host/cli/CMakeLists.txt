find_package(CLI11 2 REQUIRED)
# Not by its CMake package, which on Ubuntu refers to programs that libzip-dev does not install.
find_path(ARCHLOAD_LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ARCHLOAD_LIBZIP zip REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp ../audit/*.cpp ../verify/*.cpp)
add_executable(archload_cli ${cli_sources})
add_executable(archload::cli ALIAS archload_cli)
target_link_libraries(archload_cli PRIVATE archload_core CLI11::CLI11 "${ARCHLOAD_LIBZIP}")
include(../../cmake/EmbedFolder.cmake)
archload_embed_folder("${PROJECT_SOURCE_DIR}/templates/my_plugin" generated/plugin_template.inc)
target_include_directories(archload_cli SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_include_directories(archload_cli SYSTEM PRIVATE "${ARCHLOAD_LIBZIP_INCLUDE_DIR}")
# The commands only parse and print, and optimising them doubles their time to compile.
target_compile_options(archload_cli PRIVATE -O0)
set_target_properties(archload_cli PROPERTIES OUTPUT_NAME archload EXPORT_NAME cli)
