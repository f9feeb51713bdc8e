# Defines the targets of the install at caliper_INSTALL_PREFIX. With caliper_SCOPE set to GLOBAL, all folders see them.

set(caliper_INCLUDE_DIR "${caliper_INSTALL_PREFIX}/include")
set(caliper_LIB_DIR "${caliper_INSTALL_PREFIX}/lib")

if(NOT TARGET caliper)
    add_library(caliper SHARED IMPORTED ${caliper_SCOPE})
    set_target_properties(caliper PROPERTIES
        IMPORTED_LOCATION "${caliper_LIB_DIR}/libcaliper.so.2"
        IMPORTED_SONAME "libcaliper.so.2"
        INTERFACE_INCLUDE_DIRECTORIES "${caliper_INCLUDE_DIR};${caliper_INCLUDE_DIR}/caliper/fortran")
endif()

# Caliper has had each of these for a part of itself.
foreach(caliper_OTHER_NAME caliper::caliper caliper-mpi caliper-serial)
    if(NOT TARGET ${caliper_OTHER_NAME})
        add_library(${caliper_OTHER_NAME} INTERFACE IMPORTED ${caliper_SCOPE})
        set_target_properties(${caliper_OTHER_NAME} PROPERTIES INTERFACE_LINK_LIBRARIES caliper)
    endif()
endforeach()
