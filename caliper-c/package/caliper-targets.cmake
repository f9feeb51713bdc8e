# Defines the targets for the file caliper_LIBRARY, in caliper_INSTALL_LIBDIR of the install at caliper_INSTALL_PREFIX.
# With caliper_SCOPE set to GLOBAL, all folders see them.

set(caliper_INCLUDE_DIR "${caliper_INSTALL_PREFIX}/include")
set(caliper_LIB_DIR "${caliper_INSTALL_PREFIX}/${caliper_INSTALL_LIBDIR}")

if(NOT TARGET caliper)
    if(caliper_LIBRARY MATCHES "\\.a$")
        add_library(caliper STATIC IMPORTED ${caliper_SCOPE})
        set_target_properties(caliper PROPERTIES INTERFACE_LINK_LIBRARIES "pthread;dl;m")
    else()
        add_library(caliper SHARED IMPORTED ${caliper_SCOPE})
        # Programs that call dlopen get -ldl from LLNL Caliper's target, and need it before glibc 2.34.
        set_target_properties(caliper PROPERTIES IMPORTED_SONAME "${caliper_LIBRARY}" INTERFACE_LINK_LIBRARIES dl)
    endif()
    set_target_properties(caliper PROPERTIES
        IMPORTED_LOCATION "${caliper_LIB_DIR}/${caliper_LIBRARY}"
        INTERFACE_INCLUDE_DIRECTORIES "${caliper_INCLUDE_DIR};${caliper_INCLUDE_DIR}/caliper/fortran")
    include("${CMAKE_CURRENT_LIST_DIR}/caliper-adiak.cmake")
endif()

# Caliper has had each of these for a part of itself.
foreach(caliper_OTHER_NAME caliper::caliper caliper-mpi caliper-serial)
    if(NOT TARGET ${caliper_OTHER_NAME})
        add_library(${caliper_OTHER_NAME} INTERFACE IMPORTED ${caliper_SCOPE})
        set_target_properties(${caliper_OTHER_NAME} PROPERTIES INTERFACE_LINK_LIBRARIES caliper)
    endif()
endforeach()
