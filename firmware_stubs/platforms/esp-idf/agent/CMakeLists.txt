# The serial agent: idf.py -C agent set-target CHIP, then idf.py -C agent flash.
cmake_minimum_required(VERSION 3.22)
get_filename_component(component "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
set(EXTRA_COMPONENT_DIRS "${component}")
include($ENV{IDF_PATH}/tools/cmake/project.cmake)
project(tosa_deploy_agent)
