# In a folder of their own, where a vendored Sampan must still notice that they are linked.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
foreach(library pserver mpi)
  add_executable(${library}_user ${library}_user.cpp)
  target_link_libraries(${library}_user PRIVATE sampan::${library})
endforeach()
