# An outside project, which ships an application with a prebuilt plugin and one of its own.
cmake_minimum_required(VERSION 3.25)
project(application LANGUAGES C)

find_package(archload REQUIRED)
set(examples ../../../../examples)

archload_add_plugin(c_plugin SOURCES ${examples}/c_plugin/c_plugin.c NO_INSTALL)
add_executable(hello ${examples}/hello/hello.c)
target_link_libraries(hello PRIVATE archload::archload)
archload_install_application(hello PLUGINS common_ops c_plugin)
