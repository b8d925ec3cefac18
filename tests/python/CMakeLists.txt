if(WIN32)
  add_subdirectory(windows)
  return()
endif()

# The tests that import PyTorch share a process, since importing it takes seconds.
set(of_the_bridge test_c_author.py test_compiling.py test_every_way.py test_gradients.py
  test_lazy_tensors.py test_torch.py test_training.py)
set(with_torch test_choice.py test_generate.py test_neighbors.py test_ops.py test_sglang_calls.py
  test_streams.py test_transformers.py test_triton_gpu.py test_tutorial.py)
set(without_torch ${with_torch} ${of_the_bridge} test_jax.py test_served.py test_triton.py)
list(TRANSFORM without_torch PREPEND --ignore=)

function(add_pytest name)
  add_test(NAME ${name} COMMAND "${Python_EXECUTABLE}" -m pytest -p no:cacheprovider ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  # Without bytecode, each new interpreter would take seconds longer to import PyTorch.
  set(variables "PYTHONPATH=${PROJECT_BINARY_DIR}/python" "ARCHLOAD_TEST_BUILD_DIR=${PROJECT_BINARY_DIR}"
    "PYTHONPYCACHEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/pycache" PYTHONDONTWRITEBYTECODE=)
  # They take longest, so the cost starts them first.
  set_tests_properties(${name} PROPERTIES LABELS python COST 100 TIMEOUT 1500 ENVIRONMENT
    "${variables}")
endfunction()
if(CMAKE_CROSSCOMPILING)
  add_pytest(python.numpy test_calls.py test_ops.py test_returns.py)
  return()
endif()
add_pytest(python.package . ${without_torch})
add_pytest(python.frameworks ${with_torch})
add_pytest(python.pytorch ${of_the_bridge})
add_pytest(python.jax test_jax.py)
add_pytest(python.served test_served.py)
# This one has the stand-in for its driver, so it shares its process with no other.
add_pytest(python.triton test_triton.py)
# The same version of Python, with the newest frameworks.
if(EXISTS "${ARCHLOAD_NEWEST_PYTHON}")
  block()
    set(Python_EXECUTABLE "${ARCHLOAD_NEWEST_PYTHON}")
    add_pytest(python.newest_pytorch ${of_the_bridge})
    add_pytest(python.newest_jax test_jax.py)
    add_pytest(python.newest_triton test_triton.py -k "not wheel")
  endblock()
endif()

# The tests compile this themselves. The target only tells the linter where Python.h is.
add_library(python_test_extension OBJECT EXCLUDE_FROM_ALL plugins/extension.c)
target_link_libraries(python_test_extension PRIVATE Python::Module)

# The tests compile these against the package's headers. The target gives clang-tidy their flags.
add_library(python_probe OBJECT EXCLUDE_FROM_ALL plugins/choice.cpp plugins/probe.cpp
  plugins/training_ops.cpp plugins/by_name/by_name.cpp)
target_compile_features(python_probe PRIVATE cxx_std_20)
target_link_libraries(python_probe PRIVATE archload::plugin)

# The same for those in C.
add_library(python_c_author OBJECT EXCLUDE_FROM_ALL plugins/in_c.c plugins/calls_in_c.c)
target_link_libraries(python_c_author PRIVATE archload::plugin)

# The same for the example that needs libtorch.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sysconfig; print(sysconfig.get_path('platlib'))"
  OUTPUT_VARIABLE site_packages OUTPUT_STRIP_TRAILING_WHITESPACE)
add_library(served_example OBJECT EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/examples/served/serve.cpp")
target_compile_features(served_example PRIVATE cxx_std_20)
target_include_directories(served_example SYSTEM PRIVATE "${site_packages}/torch/include")
target_link_libraries(served_example PRIVATE archload::plugin)
