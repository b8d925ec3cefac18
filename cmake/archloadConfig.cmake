# find_package(archload) gives archload::archload for applications, and archload_add_plugin.
include("${CMAKE_CURRENT_LIST_DIR}/archloadTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/ArchloadPlugin.cmake")
