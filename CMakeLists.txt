cmake_minimum_required(VERSION 3.21...3.25)

# No VERSION here: a subproject's would become the CMAKE_PROJECT_VERSION of a parent that states none.
project(sampan LANGUAGES CXX)

include(cmake/Version.cmake)
include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Development.cmake)
endif()
include(cmake/Libraries.cmake)
include(cmake/Compiled.cmake)
include(cmake/Cuda.cmake)

if(SAMPAN_INSTALL)
  include(cmake/Install.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

add_subdirectory(tools/launch)

if(SAMPAN_INSTALL)
  include(cmake/Packages.cmake)
endif()

if(SAMPAN_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(tools)
endif()

if(SAMPAN_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(SAMPAN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
