# archload_install_application(TARGET... [PLUGINS name...] [ROOTS dir...] [VARIANTS folder...]
#   [EXCLUDE_LIBRARIES regex...] [COMPONENT name])
#
# Installs executables with the host, these plugins and the libraries that those need, as a tree
# that can be moved. The executables find the same plugins in the build tree. docs/shipping.md has
# the rest.
include_guard(GLOBAL)
cmake_policy(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/ArchloadPlugin.cmake")

function(archload_install_application)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" COMPONENT "PLUGINS;ROOTS;VARIANTS;EXCLUDE_LIBRARIES")
  set(programs ${arg_UNPARSED_ARGUMENTS})
  if(NOT programs)
    message(FATAL_ERROR "archload_install_application: name an executable's target first")
  endif()
  foreach(program IN LISTS programs)
    set(type "")
    if(TARGET ${program})
      get_target_property(type ${program} TYPE)
    endif()
    if(NOT type STREQUAL "EXECUTABLE")
      message(FATAL_ERROR "archload_install_application: '${program}' is neither an executable's "
        "target nor a keyword")
    endif()
  endforeach()
  list(TRANSFORM arg_ROOTS PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" REGEX "^[^/]")
  if(NOT arg_COMPONENT)
    set(arg_COMPONENT "${CMAKE_INSTALL_DEFAULT_COMPONENT_NAME}")
  endif()

  list(GET programs 0 first)
  set(links_target ${first}_archload_links)
  add_custom_target(${links_target})
  get_target_property(host_is_imported archload::archload IMPORTED)
  if(host_is_imported)
    get_target_property(host archload::archload LOCATION)
    cmake_path(REPLACE_FILENAME host archload OUTPUT_VARIABLE default_root)
    list(APPEND arg_ROOTS "${default_root}")
  else()
    set(host "$<TARGET_FILE:archload::archload>")
    # As a subproject, archload would install its headers, its command and every plugin too.
    get_target_property(subproject archload::plugin SOURCE_DIR)
    if(NOT subproject STREQUAL CMAKE_SOURCE_DIR)
      set_property(DIRECTORY "${subproject}" PROPERTY EXCLUDE_FROM_ALL ON)
    endif()
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${first}.archload$<$<BOOL:$<CONFIG>>:/$<CONFIG>>")
  foreach(program IN LISTS programs)
    add_dependencies(${program} ${links_target})
    # The host takes its default root from the name that it was loaded by.
    get_property(own_rpath TARGET ${program} PROPERTY BUILD_RPATH)
    set_property(TARGET ${program} PROPERTY BUILD_RPATH "${folder}/lib" ${own_rpath})
    set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
    # Unlike a RUNPATH, an RPATH also serves the libraries' own libraries, and the plugins'.
    target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
  endforeach()
  install(TARGETS ${programs} RUNTIME DESTINATION bin COMPONENT ${arg_COMPONENT})

  foreach(variable first host folder arg_PLUGINS arg_ROOTS arg_VARIANTS arg_EXCLUDE_LIBRARIES
      arg_COMPONENT)
    set_property(TARGET ${links_target} PROPERTY _ARCHLOAD_${variable} "${${variable}}")
  endforeach()
  # Last, as plugins and variants can still be added.
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [==[${CMAKE_SOURCE_DIR}]==]
    CALL _archload_gather_application ${links_target})")
endfunction()

function(_archload_gather_application links_target)
  foreach(variable first host folder arg_PLUGINS arg_ROOTS arg_VARIANTS arg_EXCLUDE_LIBRARIES
      arg_COMPONENT)
    get_property(${variable} TARGET ${links_target} PROPERTY _ARCHLOAD_${variable})
  endforeach()
  set(files "")   # of the plugins
  set(places "")  # the variant folder of each
  foreach(name IN LISTS arg_PLUGINS)
    list(LENGTH files before)
    _archload_plugin_target(plugin "${name}")
    set(variants "")
    if(TARGET ${plugin})
      get_property(variants TARGET ${plugin} PROPERTY ARCHLOAD_VARIANTS)
    endif()
    if(variants)
      _archload_gather_own_plugin()
      set(searched "among its targets")
    else()
      _archload_gather_prebuilt_plugin()
      list(JOIN arg_ROOTS ", " searched)
      set(searched "in this project, or in these roots: ${searched}")
    endif()
    list(LENGTH files after)
    if(after EQUAL before)
      list(JOIN arg_VARIANTS " or " wanted)
      string(STRIP "${wanted} build" wanted)
      message(FATAL_ERROR "archload_install_application(${first}): there is no ${wanted} of the "
        "plugin '${name}' ${searched}")
    endif()
  endforeach()
  foreach(variant IN LISTS arg_VARIANTS)
    if(NOT variant IN_LIST places)
      message(WARNING "archload_install_application(${first}): no plugin has a ${variant} variant")
    endif()
  endforeach()

  set(script "${folder}/files.cmake")
  file(GENERATE OUTPUT "${script}" CONTENT
"include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ArchloadApplicationFiles.cmake]==])
_archload_place_files([==[${host}]==] [==[${files}]==] [==[${places}]==]
  [==[${arg_EXCLUDE_LIBRARIES}]==])
")
  add_custom_command(OUTPUT "${folder}/linked" DEPENDS "${script}" "${host}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DARCHLOAD_LINK_INTO=${folder}/lib" -P "${script}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${folder}/linked"
    COMMENT "Linking the plugins of ${first} into its build tree")
  add_custom_target(${links_target}_made DEPENDS "${folder}/linked")
  add_dependencies(${links_target} ${links_target}_made)
  install(SCRIPT "${script}" COMPONENT ${arg_COMPONENT})
endfunction()

macro(_archload_gather_own_plugin)
  foreach(target IN LISTS variants)
    get_target_property(place ${target} LIBRARY_OUTPUT_DIRECTORY)
    string(REGEX REPLACE "^.*/([^/>]+)>?$" "\\1" place "${place}")
    if(NOT arg_VARIANTS OR place IN_LIST arg_VARIANTS)
      list(APPEND files "$<TARGET_FILE:${target}>")
      list(APPEND places ${place})
      add_dependencies(${links_target} ${target})
      # Leaves room in the file for the installed RUNPATH.
      set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH "$ORIGIN/../..")
    endif()
  endforeach()
endmacro()

# As in the host's search, variants can be split over roots, and an earlier root wins.
macro(_archload_gather_prebuilt_plugin)
  set(taken "")
  foreach(root IN LISTS arg_ROOTS)
    string(REGEX REPLACE "([[*?])" "[\\1]" literal_root "${root}")
    set(patterns "")
    foreach(place . generic sm*)
      foreach(file ${name}.so ${name}.*.so lib${name}.so lib${name}.so.*)
        list(APPEND patterns "${literal_root}/${place}/${file}")
      endforeach()
    endforeach()
    file(GLOB found RELATIVE "${root}" ${patterns})
    foreach(relative IN LISTS found)
      cmake_path(GET relative PARENT_PATH place)
      if(place STREQUAL "")
        set(place generic)
      endif()
      if((NOT arg_VARIANTS OR place IN_LIST arg_VARIANTS) AND NOT relative IN_LIST taken)
        list(APPEND taken "${relative}")
        list(APPEND files "${root}/${relative}")
        list(APPEND places ${place})
      endif()
    endforeach()
  endforeach()
endmacro()
