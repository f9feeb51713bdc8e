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

# GNUInstallDirs is not included, since it would put its choices into the cache of the project around this one.
if(NOT CMAKE_INSTALL_LIBDIR)
    set(CMAKE_INSTALL_LIBDIR lib)
endif()
get_filename_component(top "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(libraries "${CMAKE_INSTALL_LIBDIR}" ABSOLUTE BASE_DIR "${top}")
file(RELATIVE_PATH caliper_INSTALL_LIBDIR "${top}" "${libraries}")
if(caliper_INSTALL_LIBDIR MATCHES "^(\\.\\.|$)")
    message(WARNING "Caliper's libraries go into lib, because ${CMAKE_INSTALL_LIBDIR} is not a folder in the prefix")
    set(caliper_INSTALL_LIBDIR lib)
endif()

set(caliper_INSTALL_PREFIX "${CMAKE_CURRENT_BINARY_DIR}/prefix")
set(arguments "PREFIX=${caliper_INSTALL_PREFIX}" DESTDIR= "LIBDIR=${caliper_INSTALL_LIBDIR}"
    "NAMES=${CALIPER_NAMES}" "CARGO=${CALIPER_CARGO}" "CC=${CMAKE_C_COMPILER}")
if(NOT DEFINED ENV{CARGO_TARGET_DIR})
    list(APPEND arguments "CARGO_TARGET_DIR=${CMAKE_CURRENT_BINARY_DIR}/cargo")
endif()
if(MPI_C_COMPILER)
    list(APPEND arguments "MPICC=${MPI_C_COMPILER}")
endif()
if(CMAKE_Fortran_COMPILER)
    list(APPEND arguments "FC=${CMAKE_Fortran_COMPILER}")
endif()

# CMake wants the folders of an imported target to exist before it is built.
file(MAKE_DIRECTORY "${caliper_INSTALL_PREFIX}/include/caliper/fortran")
set(caliper_SCOPE GLOBAL)
set(caliper_LIBRARY libcaliper.so.2)
include(caliper-c/package/caliper-targets.cmake)
set(caliper_INCLUDE_DIR "${caliper_INCLUDE_DIR}" CACHE INTERNAL "")
if(adiak_DIR)
    list(APPEND arguments "ADIAK_DIR=${adiak_DIR}")
endif()

add_custom_target(caliper-build ALL
    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS "${CALIPER_MAKE}" -s install ${arguments}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    BYPRODUCTS "${caliper_LIB_DIR}/${caliper_LIBRARY}"
    USES_TERMINAL VERBATIM)
add_dependencies(caliper caliper-build)

# The links are made in place: install() would copy hard links, and cannot know whether lib64 is lib there.
install(DIRECTORY "${caliper_INSTALL_PREFIX}/include" "${caliper_INSTALL_PREFIX}/share" DESTINATION .)
install(DIRECTORY "${caliper_LIB_DIR}/" DESTINATION "${caliper_INSTALL_LIBDIR}" USE_SOURCE_PERMISSIONS
    FILES_MATCHING PATTERN "libcaliper*")
install(PROGRAMS "${caliper_INSTALL_PREFIX}/bin/cali-query" DESTINATION bin)
install(CODE "set(make_links [==[${CMAKE_CURRENT_SOURCE_DIR}/caliper-c/package/make-links]==])
    set(libdir [==[${caliper_INSTALL_LIBDIR}]==])")
install(CODE [[
    execute_process(COMMAND "${make_links}" "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/" "${libdir}"
        RESULT_VARIABLE failure OUTPUT_VARIABLE links OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(failure)
        message(FATAL_ERROR "Caliper's links could not be made in ${CMAKE_INSTALL_PREFIX}")
    endif()
    string(REPLACE "\n" ";" links "${links}")
    list(TRANSFORM links PREPEND "${CMAKE_INSTALL_PREFIX}/")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${links})
]])
