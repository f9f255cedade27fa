# Builds everything that CTest runs.
add_custom_target(sampan_tests)

# Unoptimised test programs are large, and lld links them several times faster. The examples keep the usual linker.
include(CheckLinkerFlag)
if(NOT CMAKE_CROSSCOMPILING)
  check_linker_flag(CXX -fuse-ld=lld SAMPAN_HAS_LLD)
endif()
if(SAMPAN_HAS_LLD)
  add_link_options($<$<LINK_LANGUAGE:CXX>:-fuse-ld=lld>)
endif()

# A test's time goes into the kernels. The library's other bodies take longer to optimise than to run.
if(SAMPAN_COMPILED_OPTIMIZATION STREQUAL "-O0")
  set_property(SOURCE "${PROJECT_SOURCE_DIR}/src/kernels.cpp" TARGET_DIRECTORY sampan_compiled
    PROPERTY COMPILE_OPTIONS -O1)
elseif(SAMPAN_QUICK_BUILD)
  foreach(part IN LISTS SAMPAN_PARTS)
    target_compile_options(sampan_compiled_${part} PRIVATE -O1)
  endforeach()
endif()

# ASan's checks make each inlined copy of a kernel's helpers very large.
if(SAMPAN_TEST_ONLY AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  target_compile_options(sampan_sampan INTERFACE
    "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/support/unforced_inlining.hpp\"")
endif()

add_library(sampan_test_support STATIC support/test_data.cpp)
target_include_directories(sampan_test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(sampan_test_support PRIVATE "SAMPAN_TESTS_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}\"")
target_link_libraries(sampan_test_support INTERFACE sampan::sampan)

add_library(sampan_test_main OBJECT support/catch_main.cpp)
target_link_libraries(sampan_test_main PUBLIC sampan_test_support sampan_dep_catch2)
# Optimising Catch2 takes longer than it would ever save.
target_compile_options(sampan_test_main PRIVATE -O0)

if(SAMPAN_PSERVER_FOUND)
  add_library(sampan_job_cases STATIC EXCLUDE_FROM_ALL support/job_cases.cpp)
  target_link_libraries(sampan_job_cases PUBLIC sampan_test_support sampan::io sampan::compiled PRIVATE sampan::pserver)
  target_compile_options(sampan_job_cases PRIVATE -O0)
  sampan_build_quickly(sampan_job_cases)
endif()

# Gives a program in tests/<folder> its libraries. The kernel tests check the header-only kernels, and link
# nothing else so that they can be cross-built. Under a sanitizer they share the prebuilt kernels with the others.
function(sampan_link_test_program target folder)
  target_link_libraries(${target} PRIVATE sampan_test_support)
  if(NOT folder STREQUAL "engine")
    target_link_libraries(${target} PRIVATE sampan::io sampan::compiled)
  endif()
  if(SAMPAN_TEST_ONLY AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    target_link_libraries(${target} PRIVATE sampan::compiled)
    # The linker keeps the first copy of an inline function, so the optimised kernels come before the tests' own.
    target_link_options(${target} PRIVATE "$<FILTER:$<TARGET_OBJECTS:sampan_compiled>,INCLUDE,/src/kernels[.]cpp>")
  endif()
  if(folder MATCHES "^(vision|models)$")
    target_link_libraries(${target} PRIVATE sampan::vision)
  endif()
  if(folder STREQUAL "dist")
    target_link_libraries(${target} PRIVATE sampan_job_cases sampan::pserver)
    target_compile_options(${target} PRIVATE -O0)
  endif()
  if(folder STREQUAL "examples")
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/examples")
    target_link_libraries(${target} PRIVATE sampan_dep_cli11)
  endif()
  add_dependencies(sampan_tests ${target})
endfunction()

# The folder's test sources, less those in which SAMPAN_TEST_ONLY selects no case.
function(sampan_unit_test_sources folder result)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT SAMPAN_TEST_ONLY MATCHES "^(unit|${folder})?$")
    foreach(source IN LISTS sources)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
      file(STRINGS "${source}" tagged_lines REGEX "\\[${SAMPAN_TEST_ONLY}\\]")
      if(NOT tagged_lines)
        list(REMOVE_ITEM sources "${source}")
      endif()
    endforeach()
  endif()
  set(${result} "${sources}" PARENT_SCOPE)
endfunction()

# Writes a source that includes the remaining arguments. A file's own language is the same for every target of a
# folder, so this is also how one source reaches two compilers. Unlike CMake's unity builds it names them from tests/,
# so that ccache recognises the source in another checkout.
function(sampan_join_sources result name)
  set(content "")
  foreach(source IN LISTS ARGN)
    cmake_path(RELATIVE_PATH source)
    string(APPEND content "#include \"${source}\"\n")
  endforeach()
  set(path "${CMAKE_CURRENT_BINARY_DIR}/joined/${name}")
  file(GENERATE OUTPUT "${path}" CONTENT "${content}")
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

# Has CTest run these commands of DiscoverCases.cmake when it starts.
function(sampan_at_test_time target commands)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.cmake")
  file(GENERATE OUTPUT "${script}" CONTENT "${commands}\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}")
endfunction()

function(sampan_add_unit_tests folder)
  sampan_unit_test_sources(${folder} sources)
  if(NOT sources)
    return()
  endif()
  set(target sampan_${folder}_tests)
  if(folder STREQUAL "dist" AND NOT SAMPAN_PSERVER_FOUND)
    sampan_at_test_time(${target} "sampan_skip_cases(dist [[unit;dist]] [[this build has no Asio or no OpenSSL]])")
    return()
  endif()
  # One source for the folder: parsing the library and Catch2 costs more than most test files do.
  sampan_join_sources(joined ${target}.cpp ${sources})
  if(WIN32 AND folder STREQUAL "optim")
    # Together they are too large for one object file.
    set(joined ${sources})
  endif()
  add_executable(${target} ${joined})
  target_link_libraries(${target} PRIVATE sampan_test_main)
  sampan_link_test_program(${target} ${folder})
  if(folder MATCHES "^(data|io|metrics|text|usage)$")
    # These do little arithmetic: optimising them takes longer than it saves.
    target_compile_options(${target} PRIVATE -O0)
  endif()
  if(NOT folder STREQUAL "engine")
    sampan_build_quickly(${target} CATCH)
  endif()
  sampan_at_test_time(${target}
    "sampan_discover_cases(${folder} [[unit;${folder}]] [[$<TARGET_FILE:${target}>]] ${SAMPAN_TEST_ONLY})")
endfunction()

set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_SOURCE_DIR}/support/DiscoverCases.cmake")
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_test.cpp)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders cuda cuda_model)
foreach(folder IN LISTS folders)
  sampan_add_unit_tests(${folder})
endforeach()

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*_fuzz.cpp)
foreach(source IN LISTS fuzz_sources)
  cmake_path(GET source STEM name)
  if(SAMPAN_FUZZ)
    add_executable(${name} "${source}")
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(sampan_tests ${name})
    # The entropic schedule takes most of the time of a target with many branches.
    add_test(NAME "fuzz: ${name}" COMMAND ${name} -runs=20000 -seed=1 -max_len=4096 -entropic=0)
    set_tests_properties("fuzz: ${name}" PROPERTIES LABELS fuzz COST 100)
  else()
    # For clang-tidy.
    add_library(${name} OBJECT EXCLUDE_FROM_ALL "${source}")
  endif()
  target_link_libraries(${name} PRIVATE sampan_test_support sampan::text sampan::vision sampan::compiled)
endforeach()

if(SAMPAN_TEST_ONLY)
  return()
endif()

# sampan_add_script_test(<name> <label> <command>...)
function(sampan_add_script_test name label)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77)
  if(label MATCHES "^(compile_fail|packaging|spills)$")
    # These run compilers, which are faster with their heap in huge pages.
    set_property(TEST ${name} PROPERTY ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.hugetlb=1)
  endif()
endfunction()

find_path(SAMPAN_DLPACK_INCLUDE_DIR dlpack/dlpack.h)

# What this build lacks for a tool or a script, going by its path in tests/; empty if nothing.
function(sampan_find_lack result path)
  set(${result} "" PARENT_SCOPE)
  if(path MATCHES "^dist/" AND NOT path MATCHES "launch" AND NOT SAMPAN_PSERVER_FOUND)
    set(${result} "Asio or no OpenSSL" PARENT_SCOPE)
  elseif(path MATCHES "[/_]mpi" AND NOT SAMPAN_MPI_FOUND)
    set(${result} MPI PARENT_SCOPE)
  elseif(path MATCHES "dlpack" AND NOT SAMPAN_DLPACK_INCLUDE_DIR)
    set(${result} "dlpack.h" PARENT_SCOPE)
  endif()
endfunction()

file(GLOB tools CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */tools/*.cpp)
foreach(tool IN LISTS tools)
  cmake_path(GET tool STEM name)
  string(REGEX REPLACE "/.*" "" folder ${tool})
  sampan_find_lack(lack ${tool})
  if(lack)
    continue()
  endif()
  add_executable(${name} ${tool})
  sampan_link_test_program(${name} ${folder})
  sampan_build_quickly(${name})
  if(folder STREQUAL "io" OR name STREQUAL "twin_tool")
    # What arithmetic they do is in sampan::compiled.
    target_compile_options(${name} PRIVATE -O0)
  endif()
  if(name MATCHES "(^|_)mpi")
    target_link_libraries(${name} PRIVATE sampan::mpi)
  endif()
endforeach()

if(SAMPAN_DLPACK_INCLUDE_DIR)
  add_library(dlpack_module MODULE io/modules/dlpack_module.cpp)
  target_include_directories(dlpack_module SYSTEM PRIVATE "${SAMPAN_DLPACK_INCLUDE_DIR}")
  target_link_libraries(dlpack_module PRIVATE sampan::sampan)
  target_compile_options(dlpack_module PRIVATE -O0)
  set_target_properties(dlpack_module PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  add_dependencies(sampan_tests dlpack_module)
endif()

add_executable(sampan_fast_math fast_math/main.cpp)
target_link_libraries(sampan_fast_math PRIVATE sampan::sampan)
target_compile_options(sampan_fast_math PRIVATE -O2 -ffast-math)
target_link_options(sampan_fast_math PRIVATE -ffast-math)
add_dependencies(sampan_tests sampan_fast_math)
sampan_add_script_test("the same values under -ffast-math" fast_math sampan_fast_math)

# scripts/ports compiles these itself. The target is for clang-tidy, which cannot read windows.h.
file(GLOB sources CONFIGURE_DEPENDS ports/*.cpp)
list(FILTER sources EXCLUDE REGEX "windows[^/]*$")
add_library(sampan_port_programs OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(sampan_port_programs PRIVATE sampan::io)

add_dependencies(sampan_tests sampan_launch)
if(SAMPAN_BUILD_EXAMPLES)
  add_dependencies(sampan_tests sampan_examples sampan_doctor)
endif()

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.py)
foreach(script IN LISTS scripts)
  sampan_find_lack(lack ${script})
  if(lack)
    sampan_add_script_test("${script}: this build has no ${lack}" python sh -c "exit 77")
    continue()
  endif()
  set(launcher "${CMAKE_CURRENT_SOURCE_DIR}/support/with_pytorch.sh")
  if(script MATCHES "^(dist|docs|doctor|examples|gpu_check|packaging|release)/")
    # These need only Python's standard library.
    set(launcher "")
  endif()
  sampan_add_script_test(${script} python ${launcher}
    "${CMAKE_CURRENT_SOURCE_DIR}/${script}" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  # Before the short tests, which then keep every core busy to the end.
  set_tests_properties(${script} PROPERTIES COST 10)
endforeach()

sampan_add_script_test(layering layering "${CMAKE_CURRENT_SOURCE_DIR}/layering/check.py"
  "${PROJECT_SOURCE_DIR}/include/sampan")

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" compile_fail/*.cpp)
foreach(source IN LISTS sources)
  foreach(compiler g++ clang++-16)
    sampan_add_script_test("${source} (${compiler})" compile_fail "${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/check.py"
      "${CMAKE_CURRENT_SOURCE_DIR}/${source}" ${compiler} -std=c++20 -DSAMPAN_COMPILED
      "-I${PROJECT_SOURCE_DIR}/include")
    set_tests_properties("${source} (${compiler})" PROPERTIES COST 10)
  endforeach()
endforeach()

if(SAMPAN_CUDA_FOUND)
  list(TRANSFORM SAMPAN_CUDA_INCLUDE_DIRS PREPEND -isystem= OUTPUT_VARIABLE nvcc_flags)
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND nvcc_flags "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
  endif()
  sampan_add_script_test("no register spills on sm_80 or sm_90" spills "${CMAKE_CURRENT_SOURCE_DIR}/spills/check.py"
    "${SAMPAN_NVCC}" ${nvcc_flags} "${CMAKE_CURRENT_SOURCE_DIR}/spills/kernels.cu")
  set_tests_properties("no register spills on sm_80 or sm_90" PROPERTIES COST 100)
else()
  sampan_add_script_test("no register spills: this build has no CUDA" spills sh -c "exit 77")
endif()

include(GpuTests.cmake)
add_subdirectory(release)

set(ways include_path fetch_content subdirectory)
if(SAMPAN_INSTALL)
  list(APPEND ways installed)
  add_dependencies(sampan_tests sampan_compiled)
  if(SAMPAN_BUILD_EXAMPLES)
    list(APPEND ways detector)
  endif()
  if(SAMPAN_PSERVER_FOUND AND SAMPAN_MPI_FOUND)
    list(APPEND ways jobs)
  endif()
  if(SAMPAN_CUDA_FOUND)
    list(APPEND ways cuda)
  endif()
endif()
foreach(way IN LISTS ways)
  sampan_add_script_test("packaging: ${way}" packaging "${CMAKE_CURRENT_SOURCE_DIR}/packaging/check.sh"
    ${way} "${PROJECT_BINARY_DIR}")
  set_property(TEST "packaging: ${way}" APPEND PROPERTY ENVIRONMENT
    "CXX=${CMAKE_CXX_COMPILER}" "SAMPAN_NVCC=${SAMPAN_NVCC}" "SAMPAN_NCCL_LIBRARY=${SAMPAN_NCCL_LIBRARY}")
  # COST starts these slow tests first.
  set_tests_properties("packaging: ${way}" PROPERTIES COST 100)
endforeach()
