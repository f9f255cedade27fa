# The libraries that sampan::vision uses where they are found. The vendored and the installed Sampan both search here.
# Nothing is cached and no target is defined, so a parent project can make its own searches, before or after.

# sampan_use_if_found(<target> <feature> PACKAGE <name> HEADERS <any of these> [DECLARES <word>]
#                     [LIBRARIES <all of these>] [TARGETS <the parent's own, all of these>])
#
# Has <target> define SAMPAN_WITH_<feature>, and appends <feature> to the caller's `features`.
function(sampan_use_if_found target feature)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "PACKAGE;DECLARES" "HEADERS;LIBRARIES;TARGETS")
  if(CMAKE_DISABLE_FIND_PACKAGE_${arg_PACKAGE})
    return()
  endif()
  # A program that has its own copy must not get a second one.
  set(libraries ${arg_TARGETS})
  foreach(own IN LISTS arg_TARGETS)
    if(NOT TARGET ${own})
      set(libraries "")
    endif()
  endforeach()

  if(NOT libraries)
    find_path(_sampan_folder NAMES ${arg_HEADERS} NO_CACHE)
    if(NOT _sampan_folder)
      return()
    endif()
    if(arg_DECLARES)
      file(STRINGS "${_sampan_folder}/${arg_HEADERS}" declaration REGEX ${arg_DECLARES} LIMIT_COUNT 1)
      if(NOT declaration)
        return()
      endif()
    endif()
    foreach(name IN LISTS arg_LIBRARIES)
      find_library(_sampan_${name} ${name} NO_CACHE)
      # An archive does not say what it needs in turn, and a program that linked without it must go on linking.
      if(NOT _sampan_${name} OR _sampan_${name} MATCHES "\\.a$" OR CMAKE_EXE_LINKER_FLAGS MATCHES "-static( |$)")
        return()
      endif()
      list(APPEND libraries "${_sampan_${name}}")
    endforeach()
    # A cross build that is not confined to a root also searches the host's headers.
    if(CMAKE_CROSSCOMPILING AND _sampan_folder MATCHES "^/usr(/local)?/include/?$" AND
       NOT _sampan_folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
      return()
    endif()
    target_include_directories(${target} SYSTEM INTERFACE "${_sampan_folder}")
  endif()
  target_link_libraries(${target} INTERFACE ${libraries})
  target_compile_definitions(${target} INTERFACE SAMPAN_WITH_${feature})
  set(features ${features} ${feature} PARENT_SCOPE)
endfunction()

# Gives <target> those that are found, and lists them in its property SAMPAN_FEATURES.
function(sampan_use_optional_libraries target)
  set(features "")
  sampan_use_if_found(${target} WEBP PACKAGE WebP HEADERS webp/demux.h LIBRARIES webpdemux webp
    TARGETS WebP::webpdemux WebP::webp)
  # libtiff 4.5 is the first whose error handlers are not global.
  if(NOT TIFF_VERSION_STRING VERSION_LESS 4.5)
    set(own_tiff TIFF::TIFF)
  endif()
  sampan_use_if_found(${target} TIFF PACKAGE TIFF HEADERS tiffio.h DECLARES TIFFClientOpenExt LIBRARIES tiff
    TARGETS ${own_tiff})
  sampan_use_if_found(${target} STB PACKAGE Stb HEADERS stb/stb_image.h stb_image.h)
  # The target has its prefix from yaml-cpp 0.8 on.
  set(own_yaml yaml-cpp)
  if(TARGET yaml-cpp::yaml-cpp)
    set(own_yaml yaml-cpp::yaml-cpp)
  endif()
  sampan_use_if_found(${target} YAML PACKAGE yaml-cpp HEADERS yaml-cpp/yaml.h LIBRARIES yaml-cpp TARGETS ${own_yaml})
  set_property(TARGET ${target} PROPERTY SAMPAN_FEATURES "${features}")
endfunction()
