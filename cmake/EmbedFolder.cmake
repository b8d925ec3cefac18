# Writes every file under `folder` to `output`, as C++ initialisers: {"path", {"bytes", size}},
function(archload_embed_folder folder output)
  if(NOT CMAKE_SCRIPT_MODE_FILE)
    set(watched CONFIGURE_DEPENDS)
  endif()
  file(GLOB_RECURSE files ${watched} RELATIVE "${folder}" "${folder}/*")
  # What tools leave behind when they are run on the files.
  list(FILTER files EXCLUDE REGEX "(^|/)(build|dist|__pycache__|\\.[a-z]+_cache)/")
  set(code "")
  foreach(file IN LISTS files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${folder}/${file}")
    file(READ "${folder}/${file}" hex HEX)
    file(SIZE "${folder}/${file}" size)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
    string(APPEND code "{\"${file}\", {\"${bytes}\", ${size}}},\n")
  endforeach()
  file(CONFIGURE OUTPUT "${output}" CONTENT "${code}" @ONLY)
endfunction()

# For files that are built: cmake -DFOLDER=folder -DOUTPUT=output -P this-file
if(CMAKE_SCRIPT_MODE_FILE)
  archload_embed_folder("${FOLDER}" "${OUTPUT}")
endif()
