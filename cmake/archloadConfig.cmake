# find_package(archload) gives archload::archload and archload_install_application for
# applications, and archload_add_plugin for plugins.
include("${CMAKE_CURRENT_LIST_DIR}/archloadTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/ArchloadPlugin.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/ArchloadImages.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/ArchloadApplication.cmake")
