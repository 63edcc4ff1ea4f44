# The tosa-deploy firmware library.
#
# `tosa-deploy firmware export DIR` writes this file with the sources and the kernel tables. In your project:
#
#     set(TD_CORE dsp)
#     add_subdirectory(DIR)
#     target_link_libraries(your_firmware PRIVATE tosa_deploy)
cmake_minimum_required(VERSION 3.13)
project(tosa_deploy LANGUAGES C)

set(TD_CORE portable CACHE STRING "The kernels: portable, dsp (Cortex-M4, M7, M33) or helium (M55, M85)")
string(TOLOWER "${TD_CORE}" core)
string(TOUPPER "${TD_CORE}" CORE)
if(NOT core MATCHES "^(portable|dsp|helium)$")
    message(FATAL_ERROR "TD_CORE is '${TD_CORE}'; choose from portable, dsp, helium")
endif()

file(GLOB link_sources CONFIGURE_DEPENDS link/*.c)
file(GLOB runtime_sources CONFIGURE_DEPENDS
    runtime/*.c kernels/portable/*.c kernels/fused/*.c kernels/${core}/*.c)

add_library(tosa_deploy STATIC ${link_sources} ${runtime_sources} tables/td_kernel_table_${core}.c)
set_target_properties(tosa_deploy PROPERTIES C_STANDARD 99)
target_include_directories(tosa_deploy PUBLIC include PRIVATE runtime kernels)
target_compile_definitions(tosa_deploy PRIVATE TD_BUILD_${CORE})

if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    # Results are bit-exact only without contraction. The linker drops the kernels that the table leaves out.
    target_compile_options(tosa_deploy PRIVATE
        -O2 -ffp-contract=off -fno-strict-aliasing -ffunction-sections -fdata-sections)
    set_source_files_properties(${link_sources} PROPERTIES COMPILE_OPTIONS -Os)
    if(NOT APPLE)
        target_link_options(tosa_deploy INTERFACE LINKER:--gc-sections)
    endif()
endif()

# Link this one instead to get the template port as well.
add_library(tosa_deploy_port STATIC port/td_port.c)
target_link_libraries(tosa_deploy_port PUBLIC tosa_deploy)
