# Puts what `archload build` makes into the wheel.
cmake_minimum_required(VERSION 3.25)
project(my_plugin LANGUAGES NONE)

find_package(Python REQUIRED COMPONENTS Interpreter)

set(GPUS "sm80,sm86,sm90,sm100,sm120" CACHE STRING "The GPUs that the wheel serves")
set(root "${PROJECT_BINARY_DIR}/lib/archload")
add_custom_target(kernels ALL VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E rm -rf "${root}"
  COMMAND Python::Interpreter -m archload build "${PROJECT_SOURCE_DIR}/kernels/my_plugin.py"
    --gpu "${GPUS}" --output "${root}")
install(DIRECTORY "${root}" DESTINATION lib USE_SOURCE_PERMISSIONS)
