# How Sampan's own build runs nvcc. It does not enable CMake's CUDA language: see sampan_add_nvcc_library().

# nvcc refuses a host compiler that is newer than itself, and the build should then go on without the GPU.
function(sampan_try_nvcc complaint)
  set(source "${PROJECT_BINARY_DIR}/CMakeFiles/try_nvcc.cu")
  file(WRITE "${source}" "#include <concepts>\n__global__ void kernel() { static_assert(std::integral<int>); }\n")
  sampan_nvcc_command(nvcc)
  execute_process(COMMAND ${nvcc} -c "${source}" -o "${source}.o"
    RESULT_VARIABLE failed ERROR_VARIABLE errors)
  if(failed)
    set(${complaint} "${SAMPAN_NVCC} cannot compile C++20 here; set CUDAHOSTCXX to a compiler that it supports:\n${errors}"
      PARENT_SCOPE)
  endif()
endfunction()

if(NOT "$CACHE{SAMPAN_WORKING_NVCC}" STREQUAL SAMPAN_NVCC)
  sampan_try_nvcc(nvcc_complaint)
  if(nvcc_complaint)
    set(SAMPAN_CUDA_FOUND FALSE)
    set(SAMPAN_CUDA_REPORT "${nvcc_complaint}")
    return()
  endif()
  set(SAMPAN_WORKING_NVCC "${SAMPAN_NVCC}" CACHE INTERNAL "")
endif()

sampan_native_architectures(SAMPAN_HAS_GPU)
sampan_cuda_architectures(CMAKE_CUDA_ARCHITECTURES)
string(APPEND SAMPAN_CUDA_REPORT "; architectures: ${CMAKE_CUDA_ARCHITECTURES}")
set(CMAKE_CUDA_FLAGS "$ENV{CUDAFLAGS}" CACHE STRING "Flags for nvcc")
set(CMAKE_CUDA_HOST_COMPILER "$ENV{CUDAHOSTCXX}" CACHE FILEPATH "The compiler that nvcc calls")

# For the packaging test, in which nvcc links: it looks for its run time in lib64, and pip's packages have only lib.
cmake_path(GET SAMPAN_NVCC PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
if(EXISTS "${toolkit}/lib/libcudart_static.a" AND NOT EXISTS "${toolkit}/lib64")
  string(APPEND CMAKE_CUDA_FLAGS " -L${toolkit}/lib")
endif()

# Cached, so that a later run finds the same toolkit without the environment that led to it.
set(CMAKE_CUDA_COMPILER "${SAMPAN_NVCC}" CACHE FILEPATH "CUDA compiler")

# No -Wpedantic: it objects to the line markers that nvcc writes.
string(APPEND CMAKE_CUDA_FLAGS " -Xcompiler=-Wall,-Wextra")
if(SAMPAN_WERROR AND SAMPAN_CUDA_VERSION VERSION_EQUAL 13.0)
  string(APPEND CMAKE_CUDA_FLAGS " --Werror=all-warnings")
endif()

# For CI, which without a GPU only compiles and links what nvcc builds.
if(SAMPAN_QUICK_BUILD AND NOT SAMPAN_HAS_GPU)
  string(APPEND CMAKE_CUDA_FLAGS " -Xcompiler=-O0")
  if(SAMPAN_CUDA_VERSION VERSION_GREATER_EQUAL 13.0)
    # Not max, which inlines nothing: ptxas then takes ten times as long over the thousands of functions that are left.
    string(APPEND CMAKE_CUDA_FLAGS " --Ofast-compile=mid")
  else()
    string(APPEND CMAKE_CUDA_FLAGS " -Xptxas=-O0")
  endif()
endif()

# For a source that is compiled once, and linked with sampan::cuda or with the tests' model of it.
add_library(sampan_cuda_headers INTERFACE)
target_link_libraries(sampan_cuda_headers INTERFACE sampan::sampan)
target_include_directories(sampan_cuda_headers SYSTEM INTERFACE ${SAMPAN_NCCL_INCLUDE_DIR})
sampan_attach_cuda_headers(sampan_cuda_headers)
