# Settings for Sampan's own build, which never reach a project that uses it.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set_property(CACHE CMAKE_BUILD_TYPE PROPERTY VALUE Release)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Our programs differ in their flags, so each would build a precompiled header for one or two sources.
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

find_program(SAMPAN_CCACHE ccache)
foreach(language CXX CUDA)
  if(SAMPAN_CCACHE AND NOT CMAKE_${language}_COMPILER_LAUNCHER)
    set(CMAKE_${language}_COMPILER_LAUNCHER "${SAMPAN_CCACHE}")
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
