# Always lib/, never lib64/: the host finds its default root and headers from its own path.
include(CMakePackageConfigHelpers)
include(cmake/ArchloadApplication.cmake)

# An application ships the host's own libraries beside it.
set_target_properties(archload PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS archload_plugin EXPORT archloadTargets)
install(DIRECTORY include/archload DESTINATION include)
install(EXPORT archloadTargets NAMESPACE archload:: DESTINATION lib/cmake/archload)

set(package_dir "${PROJECT_BINARY_DIR}/lib/cmake/archload")
export(EXPORT archloadTargets NAMESPACE archload:: FILE "${package_dir}/archloadTargets.cmake")
write_basic_package_version_file("${package_dir}/archloadConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion)
file(GLOB package_files CONFIGURE_DEPENDS cmake/Archload*.cmake)
foreach(file IN LISTS package_files ITEMS cmake/archloadConfig.cmake cmake/plugin.map)
  configure_file("${file}" "${package_dir}/" COPYONLY)
  install(FILES "${file}" DESTINATION lib/cmake/archload)
endforeach()
install(FILES "${package_dir}/archloadConfigVersion.cmake" DESTINATION lib/cmake/archload)

set(linked_name archload)
if(SKBUILD AND NOT WIN32)
  set(linked_name :libarchload.so.1)  # a wheel cannot hold the link libarchload.so
endif()
configure_file(cmake/archload.pc.in lib/pkgconfig/archload.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/lib/pkgconfig/archload.pc" DESTINATION lib/pkgconfig)

if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include" SYMBOLIC)
endif()
