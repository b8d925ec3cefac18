cmake_minimum_required(VERSION 3.25)
project(served LANGUAGES CXX)

set(LIBTORCH "" CACHE PATH "The folder with PyTorch's include/ and lib/")
find_package(archload REQUIRED)

add_executable(serve serve.cpp)
target_compile_features(serve PRIVATE cxx_std_20)
target_include_directories(serve SYSTEM PRIVATE "${LIBTORCH}/include")
target_link_directories(serve PRIVATE "${LIBTORCH}/lib")
# libtorch brings in its CUDA part, though the program names nothing in it.
target_link_options(serve PRIVATE LINKER:--no-as-needed)
target_link_libraries(serve PRIVATE archload::archload torch torch_cpu c10)
set_target_properties(serve PROPERTIES INSTALL_RPATH "${LIBTORCH}/lib")

archload_add_plugin(causal_conv SOURCES ../causal_conv/causal_conv.cu EXCLUDE sm90 sm100 NO_INSTALL)
archload_install_application(serve PLUGINS common_ops causal_conv)
