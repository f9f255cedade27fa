# Defines sampan::cuda if SAMPAN_CUDA allows it and everything that it needs is there.
include("${CMAKE_CURRENT_LIST_DIR}/SampanCuda.cmake")

set(SAMPAN_CUDA_FOUND FALSE)
set(SAMPAN_CUDA_REPORT "SAMPAN_CUDA is off")
if(SAMPAN_CUDA)
  sampan_find_cuda()
endif()
if(SAMPAN_CUDA_FOUND AND PROJECT_IS_TOP_LEVEL)
  include("${CMAKE_CURRENT_LIST_DIR}/CudaDevelopment.cmake")
endif()

# Installed in any case: the package searches again on the machine where it is used.
add_library(sampan_cuda INTERFACE)
set_target_properties(sampan_cuda PROPERTIES EXPORT_NAME cuda)
target_link_libraries(sampan_cuda INTERFACE sampan::sampan)

if(SAMPAN_CUDA_FOUND)
  message(STATUS "Sampan: ${SAMPAN_CUDA_REPORT}")
  sampan_attach_cuda(sampan_cuda)
  add_library(sampan::cuda ALIAS sampan_cuda)
elseif(SAMPAN_CUDA AND NOT SAMPAN_CUDA STREQUAL "AUTO")
  message(FATAL_ERROR "SAMPAN_CUDA is on, but ${SAMPAN_CUDA_REPORT}")
else()
  message(STATUS "Sampan: for the CPU only: ${SAMPAN_CUDA_REPORT}")
endif()
