# The serial agent: west build -b BOARD agent, then west flash.
cmake_minimum_required(VERSION 3.20)
get_filename_component(module "${CMAKE_CURRENT_SOURCE_DIR}" DIRECTORY)
list(APPEND EXTRA_ZEPHYR_MODULES "${module}")
find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(tosa_deploy_agent)
target_sources(app PRIVATE src/main.c)
