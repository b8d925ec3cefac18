# Precise math for every GPU family and the CPU.
set(architectures ${common_ops_architectures})
set(options "")
if(NOT architectures AND ARCHLOAD_CUDA AND CMAKE_CUDA_COMPILER_LOADED)
  _archload_default_architectures(architectures sm100 0)
  # Making PTX is three quarters of an image's cost, and these images need none of their own.
  set(images 87 88 101 110 120)
  set(sources 80 80 100 100 100)
  foreach(image source IN ZIP_LISTS images sources)
    if(image IN_LIST architectures)
      list(REMOVE_ITEM architectures ${image})
      list(APPEND options -gencode=arch=compute_${source},code=sm_${image})
    endif()
  endforeach()
  # A fifth smaller. Before CUDA 13, this would ask for a newer driver.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    list(APPEND options --compress-mode=size)
  endif()
endif()

archload_add_variant(common_ops sm100 MATH precise CPU ON INCLUDE_DIRECTORIES .
  ARCHITECTURES ${architectures} CUDA_OPTIONS ${options} LIBRARIES common_ops_cpu)
