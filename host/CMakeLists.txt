find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS filesystem)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)  # used as a header alone

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The host's own C++, which the command and the tests use too. Applications see only api/.
string(TOLOWER "${CMAKE_SYSTEM_NAME}" system)
set(jit_sources jit/*.cpp)
if(WIN32)
  set(jit_sources jit/digest.cpp jit/windows/*.cpp)
endif()
file(GLOB core_sources CONFIGURE_DEPENDS base/*.cpp os/*.cpp os/${system}/*.cpp
  declarations/*.cpp binary/*.cpp
  cuda/*.cpp cuda/${system}/*.cpp dependencies/*.cpp dependencies/${system}/*.cpp diagnose/*.cpp
  select/*.cpp ${jit_sources} load/*.cpp pytorch/*.cpp)
add_library(archload_core STATIC ${core_sources})
target_compile_features(archload_core PUBLIC cxx_std_20)
target_compile_definitions(archload_core PUBLIC ARCHLOAD_VERSION_TEXT="${PROJECT_VERSION}")
target_include_directories(archload_core PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(archload_core SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
target_link_libraries(archload_core
  PUBLIC archload::plugin fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE Boost::filesystem ${CMAKE_DL_LIBS})

file(GLOB_RECURSE host_files CONFIGURE_DEPENDS *.cpp *.hpp)
set(order_check "${PROJECT_SOURCE_DIR}/cmake/CheckFolderOrder.cmake")
add_custom_command(OUTPUT folder_order.checked
  COMMAND "${CMAKE_COMMAND}" "-DHOST=${CMAKE_CURRENT_SOURCE_DIR}" -P "${order_check}"
  COMMAND "${CMAKE_COMMAND}" -E touch folder_order.checked
  DEPENDS ${host_files} "${order_check}" COMMENT "Checking the order of the host's folders" VERBATIM)
target_sources(archload_core PRIVATE folder_order.checked)

file(GLOB api_sources CONFIGURE_DEPENDS api/*.cpp)
add_library(archload SHARED ${api_sources})
add_library(archload::archload ALIAS archload)
target_link_libraries(archload PUBLIC archload::plugin PRIVATE archload_core)
target_compile_definitions(archload PRIVATE ARCHLOAD_BUILDING_HOST)
if(WIN32)
  set_target_properties(archload PROPERTIES PREFIX "")
else()
  # nodelete: threads may still be in a plugin's code, called from ours.
  target_link_options(archload PRIVATE LINKER:-z,nodelete,-z,now
    "SHELL:-Xlinker \"--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map\"")
  set_target_properties(archload PROPERTIES
    SOVERSION 1 LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
endif()

archload_compile_by_folder(archload_core)
archload_compile_by_folder(archload)

set(programs archload)
if(ARCHLOAD_BUILD_COMMAND)
  add_subdirectory(cli)
  list(APPEND programs archload_cli)
endif()
install(TARGETS ${programs} EXPORT archloadTargets
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)

# Keeps Boost findable when it comes from a prefix such as conda's.
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# A call's loops run two or three times, where vectorised forms only add branches.
set_source_files_properties(load/op.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
