# Stands in for the top-level project in a wheel build, and installs what BUILD_TREE has compiled.
cmake_minimum_required(VERSION 3.25)
project(prebuilt LANGUAGES NONE)

install(SCRIPT "${BUILD_TREE}/cmake_install.cmake")
install(CODE "set(CMAKE_INSTALL_COMPONENT python)" ALL_COMPONENTS)
install(SCRIPT "${BUILD_TREE}/python/cmake_install.cmake" ALL_COMPONENTS)
