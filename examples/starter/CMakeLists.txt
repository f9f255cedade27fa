# A project to copy. Build it with:
#   cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DSAMPAN_URL=<Sampan's repository, or the path of a clone>
#   cmake --build build && build/starter
cmake_minimum_required(VERSION 3.21)
project(starter CXX)

set(SAMPAN_URL "" CACHE STRING "Sampan's git repository")
set(SAMPAN_TAG main CACHE STRING "The commit to build with; pin one")
if(NOT SAMPAN_URL)
  message(FATAL_ERROR "Say where Sampan is: -DSAMPAN_URL=<its repository, or the path of a clone>")
endif()

include(FetchContent)
FetchContent_Declare(sampan GIT_REPOSITORY "${SAMPAN_URL}" GIT_TAG "${SAMPAN_TAG}")
FetchContent_MakeAvailable(sampan)

add_executable(starter main.cpp)
# sampan::compiled builds the library once, so that rebuilds are quick. Add sampan::io for files and logs, and
# sampan::vision for pictures.
target_link_libraries(starter PRIVATE sampan::sampan sampan::compiled)
