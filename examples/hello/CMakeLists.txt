# The smallest applications, as a project of their own.
cmake_minimum_required(VERSION 3.25)
project(hello LANGUAGES C CXX)
if(NOT TARGET archload::archload)
  find_package(archload 0.1 REQUIRED)
endif()

add_executable(hello_c hello.c)
target_link_libraries(hello_c PRIVATE archload::archload)

add_executable(hello_cpp hello.cpp)
target_link_libraries(hello_cpp PRIVATE archload::archload)
