# Builds the C++ libraries that no registry has for our toolchains, from the sources in SOURCES.
cmake_minimum_required(VERSION 3.25)
project(libraries LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)
set(BUILD_SHARED_LIBS OFF CACHE BOOL "")

foreach(option BUILD_GMOCK FMT_DOC FMT_TEST)
  set(${option} OFF CACHE BOOL "")
endforeach()
set(FMT_INSTALL ON CACHE BOOL "")
add_subdirectory(/usr/src/googletest googletest)
# Only the tests use it.
target_compile_options(gtest PRIVATE -O0)
add_subdirectory("${SOURCES}/fmt" fmt)

file(GLOB filesystem_sources "${SOURCES}/boost/libs/filesystem/src/*.cpp")
add_library(filesystem STATIC ${filesystem_sources})
target_compile_definitions(filesystem PRIVATE BOOST_FILESYSTEM_SOURCE)
target_link_libraries(filesystem PRIVATE $<$<PLATFORM_ID:Windows>:bcrypt>)
set_target_properties(filesystem PROPERTIES OUTPUT_NAME boost_filesystem)
install(TARGETS filesystem EXPORT BoostConfig)
install(EXPORT BoostConfig NAMESPACE Boost:: DESTINATION lib/cmake/Boost)

file(STRINGS /usr/include/boost/version.hpp version REGEX "define BOOST_LIB_VERSION")
string(REGEX REPLACE ".*\"([0-9]+)_([0-9]+).*" "\\1.\\2" version "${version}")
include(CMakePackageConfigHelpers)
write_basic_package_version_file(BoostConfigVersion.cmake
  VERSION ${version} COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/BoostConfigVersion.cmake" DESTINATION lib/cmake/Boost)
