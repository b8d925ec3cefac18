# Always lib/, never lib64/: the host finds its default root and headers from its own path.
include(CMakePackageConfigHelpers)

install(TARGETS archload archload_cli archload_plugin EXPORT archloadTargets
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(DIRECTORY include/archload DESTINATION include)
install(EXPORT archloadTargets NAMESPACE archload:: DESTINATION lib/cmake/archload)

set(package_dir "${PROJECT_BINARY_DIR}/lib/cmake/archload")
export(EXPORT archloadTargets NAMESPACE archload:: FILE "${package_dir}/archloadTargets.cmake")
write_basic_package_version_file("${package_dir}/archloadConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion)
foreach(file archloadConfig.cmake ArchloadCuda.cmake ArchloadPlugin.cmake plugin.map)
  configure_file(cmake/${file} "${package_dir}/${file}" COPYONLY)
  install(FILES cmake/${file} DESTINATION lib/cmake/archload)
endforeach()
install(FILES "${package_dir}/archloadConfigVersion.cmake" DESTINATION lib/cmake/archload)

if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include" SYMBOLIC)
endif()
