# find_package(caliper) gives the target caliper, also as caliper::caliper.

get_filename_component(caliper_INSTALL_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(caliper_INCLUDE_DIR "${caliper_INSTALL_PREFIX}/include")
set(caliper_LIB_DIR "${caliper_INSTALL_PREFIX}/lib")

if(NOT TARGET caliper)
    add_library(caliper SHARED IMPORTED)
    set_target_properties(caliper PROPERTIES
        IMPORTED_LOCATION "${caliper_LIB_DIR}/libcaliper.so.2"
        IMPORTED_SONAME "libcaliper.so.2"
        INTERFACE_INCLUDE_DIRECTORIES "${caliper_INCLUDE_DIR}")
endif()

if(NOT TARGET caliper::caliper)
    add_library(caliper::caliper INTERFACE IMPORTED)
    set_target_properties(caliper::caliper PROPERTIES INTERFACE_LINK_LIBRARIES caliper)
endif()
