# The tosa-deploy firmware library.
#
# `tosa-deploy firmware export DIR` writes this file with the sources and the kernel tables. In your project:
#
#     set(TD_CORE dsp)
#     add_subdirectory(DIR)
#     target_link_libraries(your_firmware PRIVATE tosa_deploy)
cmake_minimum_required(VERSION 3.13)
project(tosa_deploy LANGUAGES C)

# Before CMake 3.21, making the cache entry would drop the value that the parent project has set.
if(NOT DEFINED TD_CORE)
    set(TD_CORE portable CACHE STRING "The kernels: portable, dsp (Cortex-M4, M7, M33) or helium (M55, M85)")
endif()
string(TOLOWER "${TD_CORE}" core)
set(cores portable dsp helium)
list(FIND cores "${core}" core_code)
if(core_code LESS 0)
    message(FATAL_ERROR "TD_CORE is '${TD_CORE}'; choose from portable, dsp, helium")
endif()

file(GLOB link_sources CONFIGURE_DEPENDS link/*.c)
file(GLOB runtime_sources CONFIGURE_DEPENDS
    runtime/*.c kernels/portable/*.c kernels/fused/*.c kernels/${core}/*.c)

add_library(tosa_deploy STATIC ${link_sources} ${runtime_sources} tables/td_kernel_table_${core}.c)
set_target_properties(tosa_deploy PROPERTIES C_STANDARD 99)
target_include_directories(tosa_deploy PUBLIC include PRIVATE runtime kernels)
# So that a model that was packed for other kernels does not compile.
target_compile_definitions(tosa_deploy PUBLIC TD_BUILD_CORE=${core_code})

if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    # The first two undo a project's fast math. The others let the linker drop the kernels that are left out.
    target_compile_options(tosa_deploy PRIVATE
        -fno-fast-math -ffp-contract=off -ffunction-sections -fdata-sections)

    # The project's own level of optimization holds. If it has none, the kernels are made fast and the link small.
    get_directory_property(project_options COMPILE_OPTIONS)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES
            AND NOT " ${CMAKE_C_FLAGS} ${project_options}" MATCHES "[ ;:]-O")
        target_compile_options(tosa_deploy PRIVATE -O2)
        set_source_files_properties(${link_sources} PROPERTIES COMPILE_OPTIONS -Os)
    endif()

    if(NOT APPLE)
        target_link_options(tosa_deploy INTERFACE LINKER:--gc-sections)
    endif()
endif()

# Link this one as well for an Ethos-U. Its source is compiled in your target, with Arm's driver.
add_library(tosa_deploy_ethos_u INTERFACE)
target_sources(tosa_deploy_ethos_u INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/npu/td_ethos_u.c")
target_link_libraries(tosa_deploy_ethos_u INTERFACE tosa_deploy)

# Link this one instead to get the template port as well.
add_library(tosa_deploy_port STATIC port/td_port.c)
target_link_libraries(tosa_deploy_port PUBLIC tosa_deploy)
