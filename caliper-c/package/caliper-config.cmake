# find_package(caliper), in any letter case.

get_filename_component(caliper_INSTALL_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
# What make install was given: caliper_INSTALL_LIBDIR and caliper_INSTALL_ADIAK_DIR.
include("${CMAKE_CURRENT_LIST_DIR}/caliper-install.cmake")

# As for -lcaliper, an install without libcaliper.so is linked statically.
set(caliper_LIBRARY libcaliper.so.2)
if(NOT EXISTS "${caliper_INSTALL_PREFIX}/${caliper_INSTALL_LIBDIR}/libcaliper.so")
    set(caliper_LIBRARY libcaliper.a)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/caliper-targets.cmake")
set(${CMAKE_FIND_PACKAGE_NAME}_INCLUDE_DIR "${caliper_INCLUDE_DIR}")
