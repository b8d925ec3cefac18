cmake_minimum_required(VERSION 3.25)
project(linalg LANGUAGES CXX)

find_package(archload REQUIRED)

archload_add_plugin(linalg
  SOURCES normalize.cu matmul.cu
  LIBRARIES CUDA::cublas
  CPU ON
  MIN_ARCH 80
  EXCLUDE sm100)
archload_add_variant(linalg sm80 ARCHITECTURES 80 DEFINITIONS LINALG_THREADS=128)
