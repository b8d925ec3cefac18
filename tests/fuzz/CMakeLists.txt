# A project of its own, for clang: the readers alone, with libFuzzer's instrumentation.
cmake_minimum_required(VERSION 3.25)
project(archload_fuzz LANGUAGES CXX)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS filesystem)
find_package(fmt REQUIRED)

set(top "${PROJECT_SOURCE_DIR}/../..")
set(CMAKE_CXX_STANDARD 20)
add_compile_options(-g -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined)

file(GLOB readers CONFIGURE_DEPENDS "${top}/host/binary/*.cpp" "${top}/host/declarations/*.cpp"
  "${top}/host/images/*.cpp")
file(GLOB rewriting CONFIGURE_DEPENDS "${top}/host/rewrite/*.cpp" "${top}/host/packs/*.cpp")
add_library(readers STATIC ${readers} properties.cpp image_properties.cpp forged.cpp
  rewrite_properties.cpp ${rewriting} "${top}/host/slim/library.cpp" "${top}/host/split/library.cpp"
  "${top}/host/cuda/catalog.cpp" "${top}/host/cuda/coverage.cpp" "${top}/host/cuda/least_driver.cpp"
  "${top}/host/base/target.cpp" "${top}/host/base/text.cpp"
  "${top}/host/os/files.cpp" "${top}/host/os/links.cpp"
  "${top}/host/os/linux/files.cpp" "${top}/host/os/linux/process.cpp")
target_include_directories(readers PUBLIC "${top}/include" "${top}/host" "${top}/tests")
target_link_libraries(readers PUBLIC Boost::filesystem fmt::fmt lz4 zstd ${CMAKE_DL_LIBS})

foreach(reader elf images manifest pe cubin contents tar slim pack)
  add_executable(fuzz_${reader} fuzz_target.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE FUZZ_CHECK=check_${reader})
  target_link_libraries(fuzz_${reader} PRIVATE readers)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
endforeach()
