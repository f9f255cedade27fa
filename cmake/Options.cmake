# An option at the top level; in a subproject a plain variable, which keeps the parent's cache clean.
macro(sampan_option name help default)
  if(PROJECT_IS_TOP_LEVEL)
    option(${name} "${help}" ${default})
  elseif(NOT DEFINED ${name})
    set(${name} ${default})
  endif()
endmacro()

sampan_option(SAMPAN_INSTALL "Add Sampan's install rules" ${PROJECT_IS_TOP_LEVEL})
sampan_option(SAMPAN_DOWNLOAD "Download a missing header-only dependency when a target needs it" ON)

if(NOT DEFINED SAMPAN_COMPILED_OPTIMIZATION)
  set(SAMPAN_COMPILED_OPTIMIZATION -O2)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(SAMPAN_CUDA AUTO CACHE STRING "The GPU back end: ON, OFF, or AUTO for wherever CUDA and cuDNN are found")
elseif(NOT DEFINED SAMPAN_CUDA)
  set(SAMPAN_CUDA AUTO)
endif()

if(PROJECT_IS_TOP_LEVEL)
  option(SAMPAN_BUILD_EXAMPLES "Build the examples and sampan_doctor" ON)
  option(SAMPAN_BUILD_BENCHMARKS "Build the benchmarks" ON)
  option(SAMPAN_BUILD_TESTS "Build the tests" ON)
  set(SAMPAN_TEST_ONLY "" CACHE STRING "Build only the tests with this label: unit, a folder of tests/ or a tag")
  option(SAMPAN_QUICK_BUILD "Leave unoptimised what gains nothing by it in a test run" OFF)
  option(SAMPAN_FUZZ "Build and run the fuzz targets, which need Clang's libFuzzer" OFF)

  # Only under the compilers that CI runs: a newer compiler's new warning must not stop a user's build.
  set(compiler_is_tested OFF)
  if("${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" MATCHES "^(GNU 12|Clang 16)\\.")
    set(compiler_is_tested ON)
  endif()
  option(SAMPAN_WERROR "Treat warnings in Sampan's own build as errors" ${compiler_is_tested})
endif()
