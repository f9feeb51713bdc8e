# find_package(caliper), in any letter case.

get_filename_component(caliper_INSTALL_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
include("${CMAKE_CURRENT_LIST_DIR}/caliper-targets.cmake")
set(${CMAKE_FIND_PACKAGE_NAME}_INCLUDE_DIR "${caliper_INCLUDE_DIR}")
