# Has the target caliper pass Adiak on, where there is one. The library does not need it, but programs count on that.

if(DEFINED CALIPER_WITH_ADIAK AND NOT CALIPER_WITH_ADIAK)
    return()
endif()

cmake_policy(PUSH)
# Lets another folder, which sees an Adiak that this one does not, link it to the target.
if(POLICY CMP0079)
    cmake_policy(SET CMP0079 NEW)
endif()
function(caliper_link_adiak)
    if(NOT TARGET adiak::adiak AND NOT TARGET adiak)
        find_package(adiak CONFIG QUIET)
    endif()
    # The target had no namespace before Adiak 0.2.2.
    foreach(name adiak::adiak adiak)
        if(TARGET ${name})
            target_link_libraries(caliper INTERFACE ${name})
            return()
        endif()
    endforeach()
endfunction()
cmake_policy(POP)

if(NOT TARGET adiak::adiak AND NOT TARGET adiak)
    # Adiak's file sets this, and the file of a package that is looking for Caliper may be using it.
    set(caliper_OUTER_PREFIX_DIR "${PACKAGE_PREFIX_DIR}")
    # Each may be a prefix, or the folder of adiak-config.cmake. The first that has an Adiak wins over CMake's own search.
    find_package(adiak CONFIG QUIET NO_DEFAULT_PATH
        PATHS ${adiak_DIR} ${ADIAK_DIR} ${adiak_ROOT} $ENV{adiak_DIR} $ENV{ADIAK_DIR} $ENV{adiak_ROOT}
            ${caliper_INSTALL_ADIAK_DIR} "${caliper_INSTALL_PREFIX}")
    set(PACKAGE_PREFIX_DIR "${caliper_OUTER_PREFIX_DIR}")
endif()

if(TARGET adiak::adiak OR TARGET adiak OR CMAKE_VERSION VERSION_LESS 3.19)
    caliper_link_adiak()
else()
    # The project may yet find or build one, which it could not beside another.
    if(caliper_SCOPE)
        cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL caliper_link_adiak)
    else()
        cmake_language(DEFER CALL caliper_link_adiak)
    endif()
endif()
