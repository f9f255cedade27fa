# Settings for Sampan's own build, which never reach a project that uses it.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set_property(CACHE CMAKE_BUILD_TYPE PROPERTY VALUE Release)
endif()

if(NOT DEFINED CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 20)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Each program would build a precompiled header for one or two sources. See sampan_build_quickly() instead.
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
# CMake's would make system headers of them, and so hide their warnings.
set(CMAKE_PCH_PROLOGUE "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

find_program(SAMPAN_CCACHE ccache)
foreach(language CXX CUDA)
  if(SAMPAN_CCACHE AND NOT CMAKE_${language}_COMPILER_LAUNCHER)
    # Without these two, it keeps nothing that was built with a precompiled header.
    set(CMAKE_${language}_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${SAMPAN_CCACHE}")
  endif()
endforeach()

if(SAMPAN_QUICK_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC spends a tenth of its time collecting garbage. This lets 3 GB build up first.
  set(lazy_collection --param=ggc-min-heapsize=3000000)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:${lazy_collection}>)
endif()

set(warnings -Wall -Wextra -Wpedantic -Wshadow)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # It finds an overlap in `"text" + std::string` that cannot happen: GCC bug 105329.
  list(APPEND warnings -Wno-restrict)
endif()
if(SAMPAN_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")

# An object library for a program that links sampan::compiled. CMake does not hand it this property by itself.
function(sampan_add_compiled_objects target)
  add_library(${target} OBJECT ${ARGN})
  target_link_libraries(${target} PUBLIC sampan::compiled)
  set_target_properties(${target} PROPERTIES SAMPAN_COMPILED ON)
endfunction()

# sampan_build_quickly(<target> [CATCH]): in a quick build, leaves unoptimised a target that links sampan::compiled, and
# starts it from a shared precompiled header: of sampan.hpp and io.hpp, and with CATCH of Catch2 too.
function(sampan_build_quickly target)
  if(NOT SAMPAN_QUICK_BUILD)
    return()
  endif()
  target_compile_options(${target} PRIVATE -O0)
  # Clang's precompiled headers hold the checkout's path, so no other checkout would find its objects in ccache.
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    return()
  endif()
  string(JOIN _ header sampan_precompiled ${ARGN})
  if(NOT TARGET ${header})
    set(empty "${PROJECT_BINARY_DIR}/CMakeFiles/${header}.cpp")
    file(GENERATE OUTPUT "${empty}" CONTENT "")
    sampan_add_compiled_objects(${header} EXCLUDE_FROM_ALL "${empty}")
    target_link_libraries(${header} PRIVATE sampan::io)
    target_compile_options(${header} PRIVATE -O0)
    set_target_properties(${header} PROPERTIES DISABLE_PRECOMPILE_HEADERS OFF EXPORT_COMPILE_COMMANDS OFF)
    if(ARGN)
      target_link_libraries(${header} PRIVATE sampan_test_support sampan_dep_catch2)
      target_precompile_headers(${header} PRIVATE <support/catch.hpp>)
    endif()
  endif()
  target_link_libraries(${target} PRIVATE sampan::io)
  target_precompile_headers(${target} REUSE_FROM ${header})
  set_target_properties(${target} PROPERTIES DISABLE_PRECOMPILE_HEADERS OFF)
endfunction()
