# For add_subdirectory and FetchContent. The Makefile drives cargo, and installs into this build's own folder.
cmake_minimum_required(VERSION 3.14...3.31)
project(caliper LANGUAGES C)

set(CALIPER_NAMES classic CACHE STRING "The default generation of attribute names: classic or current")
set_property(CACHE CALIPER_NAMES PROPERTY STRINGS classic current)
if(NOT CALIPER_NAMES MATCHES "^(classic|current)$")
    message(FATAL_ERROR "CALIPER_NAMES is classic or current, not ${CALIPER_NAMES}")
endif()

find_program(CALIPER_MAKE NAMES gmake make)
find_program(CALIPER_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CALIPER_MAKE OR NOT CALIPER_CARGO)
    message(FATAL_ERROR "Building Caliper needs GNU make and Rust's cargo on the PATH")
endif()

set(caliper_INSTALL_PREFIX "${CMAKE_CURRENT_BINARY_DIR}/prefix")
set(arguments "PREFIX=${caliper_INSTALL_PREFIX}" DESTDIR= "NAMES=${CALIPER_NAMES}" "CARGO=${CALIPER_CARGO}" "CC=${CMAKE_C_COMPILER}")
if(NOT DEFINED ENV{CARGO_TARGET_DIR})
    list(APPEND arguments "CARGO_TARGET_DIR=${CMAKE_CURRENT_BINARY_DIR}/cargo")
endif()
if(MPI_C_COMPILER)
    list(APPEND arguments "MPICC=${MPI_C_COMPILER}")
endif()
if(CMAKE_Fortran_COMPILER)
    list(APPEND arguments "FC=${CMAKE_Fortran_COMPILER}")
endif()

add_custom_target(caliper-build ALL
    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS "${CALIPER_MAKE}" -s install ${arguments}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    BYPRODUCTS "${caliper_INSTALL_PREFIX}/lib/libcaliper.so.2"
    USES_TERMINAL VERBATIM)

# CMake wants the folders of an imported target to exist before it is built.
file(MAKE_DIRECTORY "${caliper_INSTALL_PREFIX}/include/caliper/fortran")
set(caliper_SCOPE GLOBAL)
include(caliper-c/package/caliper-targets.cmake)
add_dependencies(caliper caliper-build)
set(caliper_INCLUDE_DIR "${caliper_INCLUDE_DIR}" CACHE INTERNAL "")

install(DIRECTORY "${caliper_INSTALL_PREFIX}/" DESTINATION . USE_SOURCE_PERMISSIONS)
