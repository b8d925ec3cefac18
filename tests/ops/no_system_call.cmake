# Compiles SOURCE for sm_120, where some bulk copies become calls into the driver that reserve
# gigabytes. The built plugin's images are compressed, so it cannot be searched instead.
cmake_path(GET SOURCE PARENT_PATH family)
execute_process(COMMAND "${NVCC}" -std=c++17 -gencode=arch=compute_100,code=sm_120 -cubin
  "-I${family}/.." "${SOURCE}" -o no_system_call.cubin COMMAND_ERROR_IS_FATAL ANY)
file(STRINGS no_system_call.cubin calls REGEX "__cuda_syscall")
if(calls)
  message(FATAL_ERROR "${SOURCE} calls ${calls}")
endif()
