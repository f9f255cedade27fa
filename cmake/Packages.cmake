# What `cpack` makes: an archive and, on Debian and its relatives, libsampan-dev. Only for Sampan's own build, since a
# project has one set of these settings.

# Builds all that `cmake --install` and `cpack` take, less the parts whose dependencies are missing.
add_custom_target(sampan_installable)
add_dependencies(sampan_installable sampan_compiled)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_dependencies(sampan_installable sampan_launch)
endif()
if(TARGET ZLIB::ZLIB AND TARGET nlohmann_json::nlohmann_json)
  add_dependencies(sampan_installable sampan_compiled_io sampan_compiled_text)
  if(TARGET JPEG::JPEG AND TARGET PNG::PNG AND TARGET pugixml::pugixml)
    add_dependencies(sampan_installable sampan_compiled_vision)
  endif()
endif()
if(SAMPAN_PSERVER_FOUND)
  add_dependencies(sampan_installable sampan_compiled_jobs sampan_compiled_pserver)
endif()
if(SAMPAN_MPI_FOUND)
  add_dependencies(sampan_installable sampan_compiled_jobs sampan_compiled_mpi)
endif()

set(CPACK_PACKAGE_VERSION ${SAMPAN_VERSION})
set(CPACK_PACKAGE_VENDOR "The Sampan authors")
set(CPACK_PACKAGE_CONTACT "${CPACK_PACKAGE_VENDOR}")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${SAMPAN_SUMMARY}")
set(CPACK_PACKAGE_DESCRIPTION "The headers, their bodies as static libraries, and files for CMake and pkg-config.")
set(CPACK_PACKAGE_FILE_NAME "sampan-${SAMPAN_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_VERBATIM_VARIABLES ON)
# So that cpack takes what is built. Told of Makefiles, it would first build every test and benchmark.
set(CPACK_CMAKE_GENERATOR Ninja)

set(CPACK_GENERATOR TGZ)
find_program(SAMPAN_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(SAMPAN_DPKG_SHLIBDEPS AND NOT CMAKE_CROSSCOMPILING)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES "/\\.git(/|$)" "^${PROJECT_SOURCE_DIR}/build/" "^${PROJECT_BINARY_DIR}/")

set(CPACK_DEBIAN_PACKAGE_NAME libsampan-dev)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
# Adds the versions of libc and libstdc++ that sampan_launch was built against.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# sampan::io and sampan::text always work, sampan::vision does by default, and the jobs' libraries are on request.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "nlohmann-json3-dev (>= 3.10), zlib1g-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
  "g++ (>= 4:12), libjpeg-dev, libpng-dev, libpugixml-dev, libstb-dev, libtiff-dev, libwebp-dev, libyaml-cpp-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "cmake (>= 3.21), pkgconf, libboost-dev (>= 1.81) | libboost1.81-dev, libssl-dev, libopenmpi-dev, openmpi-bin")

include(CPack)
