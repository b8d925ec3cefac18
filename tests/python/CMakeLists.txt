if(WIN32)
  add_subdirectory(windows)
  return()
endif()

# The tests that import PyTorch share a process, since importing it takes seconds.
set(with_torch test_c_author.py test_generate.py test_gradients.py test_lazy_tensors.py
  test_neighbors.py test_ops.py test_streams.py test_torch.py test_tutorial.py)
list(TRANSFORM with_torch PREPEND --ignore= OUTPUT_VARIABLE without_torch)

function(add_pytest name)
  add_test(NAME ${name} COMMAND "${Python_EXECUTABLE}" -B -m pytest -p no:cacheprovider ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  # They take longest, so the cost starts them first.
  set_tests_properties(${name} PROPERTIES LABELS python COST 100 TIMEOUT 900 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;ARCHLOAD_TEST_BUILD_DIR=${PROJECT_BINARY_DIR}")
endfunction()
add_pytest(python.package . ${without_torch})
add_pytest(python.frameworks ${with_torch})

# The tests compile this themselves. The target only tells the linter where Python.h is.
add_library(python_test_extension OBJECT EXCLUDE_FROM_ALL plugins/extension.c)
target_link_libraries(python_test_extension PRIVATE Python::Module)

# The tests compile this against the package's headers. The target gives clang-tidy its flags.
add_library(python_probe OBJECT EXCLUDE_FROM_ALL plugins/probe.cpp)
target_compile_features(python_probe PRIVATE cxx_std_20)
target_link_libraries(python_probe PRIVATE archload::plugin)

# The same for those in C.
add_library(python_c_author OBJECT EXCLUDE_FROM_ALL plugins/in_c.c plugins/calls_in_c.c)
target_link_libraries(python_c_author PRIVATE archload::plugin)
