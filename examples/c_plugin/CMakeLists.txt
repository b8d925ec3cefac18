cmake_minimum_required(VERSION 3.25)
project(c_plugin LANGUAGES C)

find_package(archload REQUIRED)

archload_add_plugin(c_plugin SOURCES c_plugin.c)
