# find_package(), less the settings that it would leave in a parent project's cache.
macro(sampan_find_package)
  get_property(entries_before DIRECTORY PROPERTY CACHE_VARIABLES)
  find_package(${ARGN})
  if(NOT PROJECT_IS_TOP_LEVEL)
    get_property(new_entries DIRECTORY PROPERTY CACHE_VARIABLES)
    list(REMOVE_ITEM new_entries ${entries_before})
    foreach(entry IN LISTS new_entries)
      get_property(entry_type CACHE "${entry}" PROPERTY TYPE)
      if(NOT entry_type STREQUAL "INTERNAL")
        unset("${entry}" CACHE)
      endif()
    endforeach()
  endif()
endmacro()

# Whether a target of the folder, or of one below it, names sampan::<library>. Sampan's archives do not count.
function(sampan_is_linked result library folder)
  set(${result} TRUE PARENT_SCOPE)
  get_directory_property(built DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  list(FILTER built EXCLUDE REGEX "^sampan_(compiled_|nccl$)")
  # Whoever links sampan::nccl links sampan::pserver.
  string(REPLACE pserver "pserver|nccl" names ${library})
  foreach(target IN LISTS built)
    get_target_property(private ${target} LINK_LIBRARIES)
    get_target_property(interface ${target} INTERFACE_LINK_LIBRARIES)
    if("${private};${interface};" MATCHES "sampan(::|_)(${names})[^_]")
      return()
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    sampan_is_linked(linked ${library} "${subfolder}")
    if(linked)
      return()
    endif()
  endforeach()
  set(${result} FALSE PARENT_SCOPE)
endfunction()

# Has whatever links the target run FetchDependency.cmake first, with the remaining arguments.
function(sampan_fetch_or_refuse target name)
  add_custom_target(sampan_fetch_${name}
    COMMAND "${CMAKE_COMMAND}" ${ARGN} -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/FetchDependency.cmake" VERBATIM)
  add_dependencies(${target} sampan_fetch_${name})
endfunction()

function(sampan_resolve_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;DEBIAN;ONLY_FOR;URL;SHA256;INCLUDE" "FIND")
  if(NOT TARGET ${arg_TARGET})
    sampan_find_package(${arg_FIND} QUIET)
  endif()
  if(TARGET ${arg_TARGET})
    target_link_libraries(sampan_dep_${name} INTERFACE ${arg_TARGET})
    return()
  endif()

  if(NOT SAMPAN_DOWNLOAD)
    set(arg_URL "")
  endif()
  list(GET arg_FIND 0 package)
  set(destination "${PROJECT_BINARY_DIR}/downloads/${name}-${arg_SHA256}")
  sampan_fetch_or_refuse(sampan_dep_${name} ${name} "-DPACKAGE=${package}" "-DDEBIAN=${arg_DEBIAN}" "-DURL=${arg_URL}"
    "-DSHA256=${arg_SHA256}" "-DDESTINATION=${destination}")
  if(arg_URL)
    target_include_directories(sampan_dep_${name} SYSTEM INTERFACE "${destination}/${arg_INCLUDE}")
  endif()
endfunction()

# Runs in the parent project's own folder, once all of its targets are known.
function(sampan_resolve_dependency_if_linked library)
  set(PROJECT_IS_TOP_LEVEL FALSE)
  sampan_is_linked(linked ${library} "${CMAKE_SOURCE_DIR}")
  if(linked)
    sampan_resolve_dependency(${ARGN})
  endif()
endfunction()

# sampan_dependency(<name> FIND <find_package arguments> TARGET <imported target> DEBIAN <package>
#                   [ONLY_FOR <library>] [URL <archive> SHA256 <hash> INCLUDE <folder of the archive>])
#
# Defines sampan_dep_<name>: the installed package if there is one, else the headers of the pinned archive.
# The download, or the refusal when there is none, happens when something that links the target is built.
# Configuring therefore needs no network, and nobody needs the dependencies of a target that they do not use.
# ONLY_FOR is for slow searches: a parent project makes them only if it links sampan::<library>.
function(sampan_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" ONLY_FOR "")
  add_library(sampan_dep_${name} INTERFACE)
  if(PROJECT_IS_TOP_LEVEL OR NOT arg_ONLY_FOR)
    sampan_resolve_dependency(${ARGV})
    return()
  endif()
  # EVAL, because a deferred call reads its variables only when it runs.
  list(JOIN ARGV "]] [[" arguments)
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [==[${CMAKE_SOURCE_DIR}]==]
    CALL sampan_resolve_dependency_if_linked ${arg_ONLY_FOR} [[${arguments}]])")
endfunction()

sampan_find_package(Threads REQUIRED)

sampan_dependency(zlib FIND ZLIB TARGET ZLIB::ZLIB DEBIAN zlib1g-dev)

sampan_dependency(jpeg FIND JPEG TARGET JPEG::JPEG DEBIAN libjpeg-dev)
sampan_dependency(png FIND PNG TARGET PNG::PNG DEBIAN libpng-dev)
sampan_dependency(pugixml FIND pugixml TARGET pugixml::pugixml DEBIAN libpugixml-dev)

include("${CMAKE_CURRENT_LIST_DIR}/SampanOptional.cmake")
add_library(sampan_dep_optional INTERFACE)
if(PROJECT_IS_TOP_LEVEL)
  sampan_use_optional_libraries(sampan_dep_optional)
  get_target_property(features sampan_dep_optional SAMPAN_FEATURES)
  foreach(pair WEBP:libwebp-dev TIFF:libtiff-dev STB:libstb-dev YAML:libyaml-cpp-dev)
    string(REGEX MATCH "(.*):(.*)" pair ${pair})
    if(NOT CMAKE_MATCH_1 IN_LIST features)
      message(STATUS "Sampan: sampan::vision is built without ${CMAKE_MATCH_1} (Debian: ${CMAKE_MATCH_2})")
    endif()
  endforeach()
else()
  # Once the parent's own targets are known.
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL sampan_use_optional_libraries sampan_dep_optional)
endif()

sampan_dependency(json FIND nlohmann_json 3.10 TARGET nlohmann_json::nlohmann_json DEBIAN nlohmann-json3-dev
  URL https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
  SHA256 d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d
  INCLUDE json/include)

sampan_dependency(asio FIND Boost 1.81 CONFIG TARGET Boost::headers DEBIAN libboost1.81-dev ONLY_FOR pserver)
sampan_dependency(openssl FIND OpenSSL 1.1.1 TARGET OpenSSL::SSL DEBIAN libssl-dev ONLY_FOR pserver)
sampan_dependency(mpi FIND MPI COMPONENTS CXX TARGET MPI::MPI_CXX DEBIAN "libopenmpi-dev openmpi-bin" ONLY_FOR mpi)

if(PROJECT_IS_TOP_LEVEL)
  # Sampan's own programs leave out what is missing.
  set(SAMPAN_PSERVER_FOUND TRUE)
  if(TARGET sampan_fetch_asio OR TARGET sampan_fetch_openssl)
    set(SAMPAN_PSERVER_FOUND FALSE)
    message(STATUS "Sampan: parameter servers are left out; they need Boost 1.81 or later and OpenSSL "
                   "(Debian: libboost1.81-dev libssl-dev)")
  endif()
  set(SAMPAN_MPI_FOUND TRUE)
  if(TARGET sampan_fetch_mpi)
    set(SAMPAN_MPI_FOUND FALSE)
    message(STATUS "Sampan: MPI is left out (Debian: libopenmpi-dev openmpi-bin)")
  endif()

  sampan_dependency(cli11 FIND CLI11 2.1 TARGET CLI11::CLI11 DEBIAN libcli11-dev
    URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
    SHA256 f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a
    INCLUDE CLI11-2.4.2/include)

  # No version is asked for: Catch2 takes a request for 2.13 as excluding 3.
  sampan_dependency(catch2 FIND Catch2 TARGET Catch2::Catch2 DEBIAN catch2
    URL https://github.com/catchorg/Catch2/archive/refs/tags/v2.13.10.tar.gz
    SHA256 d54a712b7b1d7708bc7a819a8e6e47b2fde9536f487b89ccbca295072a7d9943
    INCLUDE Catch2-2.13.10/single_include)
endif()
