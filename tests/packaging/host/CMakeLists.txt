# A program that opens a plug-in. Both have hidden visibility, and neither asks the linker for anything.
cmake_minimum_required(VERSION 3.21)
project(host LANGUAGES CXX)
add_subdirectory("${SAMPAN_FOLDER}" sampan)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_library(common INTERFACE)
target_link_libraries(common INTERFACE sampan::sampan ${ALSO_LINKED})

add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE common)

add_executable(host host.cpp)
target_link_libraries(host PRIVATE common)
