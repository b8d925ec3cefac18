# The part of archload_install_application that runs while building and installing.
cmake_policy(VERSION 3.25)

# These must be the machine's own: glibc, the compiler's runtimes, and NVIDIA's driver.
set(_archload_machine_libraries
  "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)\\.so"
  "^lib(stdc\\+\\+|gcc_s|[at]san|ubsan)\\.so" "^lib(cuda\\.so|nvidia-)")

function(_archload_place_files host files places excluded)
  if(DEFINED ARCHLOAD_LINK_INTO)
    _archload_link_files("${ARCHLOAD_LINK_INTO}")
  else()
    _archload_install_files("${CMAKE_INSTALL_PREFIX}/lib")
    set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
  endif()
endfunction()

function(_archload_link_files lib)
  file(REMOVE_RECURSE "${lib}")
  file(MAKE_DIRECTORY "${lib}/archload")
  # Through a link, the host no longer finds the libraries that came with it, as in a wheel.
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${host}"
    RESOLVED_DEPENDENCIES_VAR libraries UNRESOLVED_DEPENDENCIES_VAR left_to_the_loader
    PRE_EXCLUDE_REGEXES ${_archload_machine_libraries})
  foreach(library IN LISTS host libraries)
    cmake_path(GET library FILENAME name)
    file(CREATE_LINK "${library}" "${lib}/${name}" SYMBOLIC)
  endforeach()
  foreach(file place IN ZIP_LISTS files places)
    cmake_path(GET file FILENAME name)
    file(MAKE_DIRECTORY "${lib}/archload/${place}")
    file(CREATE_LINK "${file}" "${lib}/archload/${place}/${name}" SYMBOLIC)
  endforeach()
endfunction()

macro(_archload_install_files lib)
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${host}" MODULES ${files}
    RESOLVED_DEPENDENCIES_VAR libraries UNRESOLVED_DEPENDENCIES_VAR missing
    PRE_EXCLUDE_REGEXES ${_archload_machine_libraries} "^libarchload\\.so" ${excluded})
  if(missing)
    list(JOIN missing ", " missing)
    message(FATAL_ERROR "archload_install_application: cannot find ${missing}, which the host or a "
      "plugin needs. Put its folder on that file's RPATH, or name it in EXCLUDE_LIBRARIES.")
  endif()
  foreach(library IN LISTS host libraries)
    _archload_install_file("${library}" "${lib}" "$ORIGIN")
  endforeach()
  foreach(file place IN ZIP_LISTS files places)
    _archload_install_file("${file}" "${lib}/archload/${place}" "$ORIGIN/../..")
  endforeach()
endmacro()

# Copies the real file under the name that it is asked for by, with no trace of this machine's
# folders. One that has no room for `rpath` relies on the executable's.
function(_archload_install_file file destination rpath)
  cmake_path(GET file FILENAME name)
  file(REAL_PATH "${file}" real)
  set(copy "$ENV{DESTDIR}${destination}/${name}")
  file(REAL_PATH "${copy}" real_copy)
  if(real_copy STREQUAL real)
    return()  # the prefix is the one that it comes from
  endif()
  file(REMOVE "${copy}")
  file(INSTALL "${real}" DESTINATION "${destination}" TYPE PROGRAM RENAME "${name}")
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
  file(READ_ELF "${copy}" RPATH old_rpath RUNPATH old_runpath)
  string(LENGTH "${old_rpath}${old_runpath}" room)
  string(LENGTH "${rpath}" needed)
  if(room LESS needed)
    file(RPATH_REMOVE FILE "${copy}")
  else()
    file(RPATH_SET FILE "${copy}" NEW_RPATH "${rpath}")
  endif()
endfunction()

# On Windows. `dlls` are the host and the other DLLs that CMake knows the targets to need.
function(_archload_copy_dlls dlls files places excluded)
  set(prefix "${CMAKE_INSTALL_PREFIX}")
  if(DEFINED ARCHLOAD_LINK_INTO)
    unset(ENV{DESTDIR})
    file(REMOVE_RECURSE "${ARCHLOAD_LINK_INTO}")
    cmake_path(GET ARCHLOAD_LINK_INTO PARENT_PATH prefix)
    set(excluded "")
  endif()
  foreach(pattern IN LISTS excluded)
    foreach(dll IN LISTS dlls)
      cmake_path(GET dll FILENAME name)
      if(name MATCHES "${pattern}")
        list(REMOVE_ITEM dlls "${dll}")
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES dlls)
  file(INSTALL ${dlls} DESTINATION "${prefix}/bin" TYPE PROGRAM)
  foreach(file place IN ZIP_LISTS files places)
    file(INSTALL "${file}" DESTINATION "${prefix}/lib/archload/${place}" TYPE PROGRAM)
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()
