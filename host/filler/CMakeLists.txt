# The filler goes into other people's wheels, so the command holds one for each processor that there
# is a compiler for. Linked against empty stand-ins, it asks for no version of glibc.
set(folder "${CMAKE_CURRENT_BINARY_DIR}/fillers")
set(sources "${CMAKE_CURRENT_SOURCE_DIR}/linux/filler.c" "${CMAKE_CURRENT_SOURCE_DIR}/linux/machine.c")
set(page_x86_64 4096)
set(page_aarch64 65536)
set(fillers "")
foreach(processor x86_64 aarch64)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL processor)
    set(compiler "${CMAKE_C_COMPILER}")
  else()
    find_program(ARCHLOAD_FILLER_CC_${processor} ${processor}-linux-gnu-gcc)
    set(compiler "${ARCHLOAD_FILLER_CC_${processor}}")
  endif()
  if(NOT compiler)
    message(STATUS "Without ${processor}-linux-gnu-gcc, the command cannot split ${processor} wheels")
    continue()
  endif()
  set(link "${compiler}" -shared -fPIC -nostdlib)
  set(empty -x c "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  file(CONFIGURE OUTPUT empty.c CONTENT "")
  add_custom_command(OUTPUT "${folder}/${processor}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND ${link} ${empty} -Wl,-soname,libc.so.6 -o ${processor}-libc.so
    COMMAND ${link} ${empty} -Wl,-soname,libdl.so.2 -o ${processor}-libdl.so
    COMMAND ${link} -O3 -s -Wall -Wextra -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE
      ${sources} -Wl,--no-as-needed,-z,now,-z,relro,-z,noexecstack,-z,max-page-size=${page_${processor}},-z,noseparate-code
      ${processor}-libdl.so ${processor}-libc.so -o "${folder}/${processor}"
    DEPENDS ${sources} formats.h linux/machine.h COMMENT "Building the filler for ${processor}" VERBATIM)
  list(APPEND fillers "${folder}/${processor}")
endforeach()

set(embed "${PROJECT_SOURCE_DIR}/cmake/EmbedFolder.cmake")
add_custom_command(OUTPUT fillers.inc
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}" -DOUTPUT=fillers.inc -P "${embed}"
  COMMAND "${CMAKE_COMMAND}" -E touch fillers.inc
  DEPENDS ${fillers} "${embed}" VERBATIM)
add_custom_target(archload_fillers DEPENDS fillers.inc)

# Never built: it tells editors and the linter that these are C.
add_library(archload_filler_apart OBJECT EXCLUDE_FROM_ALL ${sources})
