find_package(Python 3.10 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT nanobind_DIR)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)
# On PyPI, DLPack's header is in apache-tvm-ffi. Nothing else of that package is used.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "from importlib.metadata import distribution
print(distribution('apache-tvm-ffi').locate_file('tvm_ffi/include'))"
  OUTPUT_VARIABLE tvm_ffi_headers OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(ARCHLOAD_DLPACK_INCLUDE_DIR dlpack/dlpack.h HINTS "${tvm_ffi_headers}")
if(NOT ARCHLOAD_DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "The Python package needs dlpack/dlpack.h. Run `pip install apache-tvm-ffi`, "
    "or name its folder in ARCHLOAD_DLPACK_INCLUDE_DIR.")
endif()

# PYTHONPATH=build/python imports the package from the build tree.
set(package "${PROJECT_BINARY_DIR}/python/archload")

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(archload_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  NB_DOMAIN archload ${native_sources})
target_compile_features(archload_python PRIVATE cxx_std_20)
target_link_libraries(archload_python PRIVATE archload::archload)
target_include_directories(archload_python SYSTEM PRIVATE "${ARCHLOAD_DLPACK_INCLUDE_DIR}")
archload_compile_by_folder(archload_python)
set_target_properties(archload_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "$<1:${package}>" INSTALL_RPATH "$ORIGIN/lib")

if(NOT SKBUILD)
  file(MAKE_DIRECTORY "${package}")
  file(GLOB modules CONFIGURE_DEPENDS archload/*.py archload/*.pyi archload/py.typed 
    archload/_jax archload/_torch archload/triton)
  foreach(path IN LISTS modules ITEMS
      "${PROJECT_BINARY_DIR}/bin" "${PROJECT_BINARY_DIR}/lib" "${PROJECT_SOURCE_DIR}/include")
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK "${path}" "${package}/${name}" SYMBOLIC)
  endforeach()
  set(only_on_request EXCLUDE_FROM_ALL)
endif()
install(TARGETS archload_python LIBRARY DESTINATION . COMPONENT python ${only_on_request})

if(ARCHLOAD_BUILD_TESTS AND ARCHLOAD_BUILD_COMMON_OPS)
  add_subdirectory("${PROJECT_SOURCE_DIR}/tests/python" "${PROJECT_BINARY_DIR}/tests/python")
endif()
