add_executable(archload_demo demo.cpp)
target_link_libraries(archload_demo PRIVATE archload::archload)
add_dependencies(archload_demo common_ops)

if(CMAKE_CUDA_COMPILER_LOADED AND ARCHLOAD_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(archload_demo PRIVATE CUDA::cudart_static)
  target_compile_definitions(archload_demo PRIVATE DEMO_WITH_CUDA)
endif()
