# Sets SAMPAN_VERSION from the header, which must hold it anyway for users who build without CMake.
set(version_header "${PROJECT_SOURCE_DIR}/include/sampan/core/version.hpp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_header}")

file(STRINGS "${version_header}" version_parts REGEX "^#define SAMPAN_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version_parts REPLACE ".* " "")
list(JOIN version_parts "." SAMPAN_VERSION)
