cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)
enable_testing()
include(GuestChecks.cmake)

set(library sampan::sampan)
if(SAMPAN_URL)
  include(FetchContent)
  FetchContent_Declare(sampan GIT_REPOSITORY "${SAMPAN_URL}" GIT_TAG main)
  remember_cache()
  FetchContent_MakeAvailable(sampan)
  check_guest("${sampan_SOURCE_DIR}")
elseif(SAMPAN_FOLDER)
  remember_cache()
  add_subdirectory("${SAMPAN_FOLDER}" sampan)
  check_guest("${SAMPAN_FOLDER}")
else()
  find_package(sampan ${WANTED_VERSION} REQUIRED COMPONENTS ${WANTED_COMPONENTS})
endif()
if("compiled" IN_LIST WANTED_COMPONENTS)
  set(library sampan::compiled)
endif()

# Hidden visibility is where a header-only library's globals are most apt to be duplicated.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_library(plugin SHARED plugin.cpp)
target_link_libraries(plugin PRIVATE ${library})

add_executable(app main.cpp train.cpp)
target_link_libraries(app PRIVATE plugin ${library})
# With so few sources, a precompiled header only adds time. `mixed` and the starter project have theirs.
set_target_properties(plugin app PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

if(TARGET sampan::io)
  add_executable(io_user EXCLUDE_FROM_ALL io_user.cpp)
  target_link_libraries(io_user PRIVATE sampan::text)
endif()

# One program from a header-only source and a compiled one.
if("compiled" IN_LIST WANTED_COMPONENTS)
  add_library(header_only_half OBJECT header_only_half.cpp)
  target_link_libraries(header_only_half PRIVATE sampan::io)
  add_executable(mixed compiled_half.cpp $<TARGET_OBJECTS:header_only_half>)
  target_link_libraries(mixed PRIVATE sampan::io sampan::compiled)
endif()

if("vision" IN_LIST WANTED_COMPONENTS)
  add_executable(detector_user detector_user.cpp)
  target_link_libraries(detector_user PRIVATE sampan::vision)
endif()

if("cuda" IN_LIST WANTED_COMPONENTS)
  add_executable(cuda_user cuda_user.cpp)
  target_link_libraries(cuda_user PRIVATE sampan::cuda)
endif()

if(WITH_OWN_POLICY)
  enable_language(CUDA)
  target_sources(cuda_user PRIVATE own_policy.cu)
  target_compile_definitions(cuda_user PRIVATE WITH_OWN_POLICY)
endif()

if("nccl" IN_LIST WANTED_COMPONENTS)
  add_executable(nccl_user nccl_user.cpp)
  target_link_libraries(nccl_user PRIVATE sampan::nccl)
endif()

if("pserver" IN_LIST WANTED_COMPONENTS)
  add_subdirectory(jobs)
endif()
