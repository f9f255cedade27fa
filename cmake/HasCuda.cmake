# For scripts: `cmake -P HasCuda.cmake` fails unless the build would find CUDA.
cmake_minimum_required(VERSION 3.21)
include("${CMAKE_CURRENT_LIST_DIR}/SampanCuda.cmake")

cmake_host_system_information(RESULT CMAKE_SYSTEM_PROCESSOR QUERY OS_PLATFORM)
set(CMAKE_LIBRARY_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
sampan_find_cuda()
if(NOT SAMPAN_CUDA_FOUND)
  message(FATAL_ERROR "${SAMPAN_CUDA_REPORT}")
endif()
message(STATUS "${SAMPAN_CUDA_REPORT}")
