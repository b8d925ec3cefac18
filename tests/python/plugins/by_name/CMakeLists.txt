# IMAGES lists what the test has compiled from kernel.cu.
cmake_minimum_required(VERSION 3.25)
project(by_name CXX)
find_package(archload REQUIRED)
archload_add_plugin(by_name SOURCES by_name.cpp EXCLUDE sm90 sm100)
archload_add_images(by_name_generic kernel.fatbin ${IMAGES})
