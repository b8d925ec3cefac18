find_package(CLI11 2 REQUIRED)
# Not by its CMake package, which on Ubuntu refers to programs that libzip-dev does not install.
find_path(ARCHLOAD_LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ARCHLOAD_LIBZIP zip REQUIRED)

find_path(ARCHLOAD_TOML_INCLUDE_DIR toml.hpp REQUIRED)  # toml11, a header alone
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_library(ARCHLOAD_LZ4 lz4 REQUIRED)
find_library(ARCHLOAD_ZSTD zstd REQUIRED)
find_path(ARCHLOAD_LZ4_INCLUDE_DIR lz4.h REQUIRED)
find_path(ARCHLOAD_ZSTD_INCLUDE_DIR zstd.h REQUIRED)

# The part of the command that goes through whole images. It is optimised, and the tests link it.
file(GLOB image_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ../images/*.cpp
  ../packs/*.cpp ../rewrite/*.cpp)
list(APPEND image_sources ../audit/kernel_table.cpp ../check/owners.cpp
  ../audit/split_libraries.cpp ../slim/library.cpp ../split/library.cpp)
add_library(archload_images STATIC ${image_sources})
target_include_directories(archload_images SYSTEM PRIVATE
  "${ARCHLOAD_LZ4_INCLUDE_DIR}" "${ARCHLOAD_ZSTD_INCLUDE_DIR}")
target_link_libraries(archload_images
  PUBLIC archload_core PRIVATE "${ARCHLOAD_LZ4}" "${ARCHLOAD_ZSTD}")
archload_compile_by_folder(archload_images)

file(GLOB cli_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  *.cpp ${system}/*.cpp ../audit/*.cpp ../check/*.cpp ../slim/*.cpp ../split/*.cpp ../verify/*.cpp)
list(REMOVE_ITEM cli_sources ${image_sources})
add_executable(archload_cli ${cli_sources})
if(WIN32)
  target_sources(archload_cli PRIVATE windows/archload.rc)
endif()
add_executable(archload::cli ALIAS archload_cli)
target_link_libraries(archload_cli
  PRIVATE archload_images Boost::filesystem CLI11::CLI11 OpenSSL::Crypto "${ARCHLOAD_LIBZIP}")
include(../../cmake/EmbedFolder.cmake)
archload_embed_folder("${PROJECT_SOURCE_DIR}/templates/my_plugin" generated/plugin_template.inc)
archload_embed_folder("${PROJECT_SOURCE_DIR}/templates/triton" generated/triton_template.inc)
add_subdirectory(../filler generated)
add_dependencies(archload_cli archload_fillers)
target_include_directories(archload_cli SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_include_directories(archload_cli SYSTEM PRIVATE
  "${ARCHLOAD_LIBZIP_INCLUDE_DIR}" "${ARCHLOAD_TOML_INCLUDE_DIR}")
# The commands mostly parse and print. More optimisation only makes them slower to compile.
target_compile_options(archload_cli PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Og>)
set_target_properties(archload_cli PROPERTIES OUTPUT_NAME archload EXPORT_NAME cli)
archload_compile_by_folder(archload_cli)
# The TOML parser takes long to compile, so it stays apart, where it seldom changes.
set_source_files_properties(../audit/config.cpp PROPERTIES COMPILE_OPTIONS -O0)
