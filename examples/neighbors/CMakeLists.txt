cmake_minimum_required(VERSION 3.25)
project(neighbors LANGUAGES CXX)

find_package(archload REQUIRED)

archload_add_plugin(neighbors SOURCES knn.cu radius.cu GPU_ONLY)
