# scripts/bench and scripts/gpu-check build what they run.
set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL TRUE)

# Those that time kernels do not link sampan::compiled: they time what a user gets from the headers alone.
add_executable(sampan_bench main.cpp)
target_link_libraries(sampan_bench PRIVATE sampan::io)

# For against_release.py, which compiles the same source against the release.
add_executable(sampan_turns_bench turns.cpp)
target_link_libraries(sampan_turns_bench PRIVATE sampan::io)
add_executable(sampan_compiled_turns_bench turns.cpp)
target_link_libraries(sampan_compiled_turns_bench PRIVATE sampan::io sampan::compiled)
set_target_properties(sampan_compiled_turns_bench PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(sampan_operations_bench
  operations/main.cpp operations/elementwise.cpp operations/matrices.cpp operations/images.cpp)
target_link_libraries(sampan_operations_bench PRIVATE sampan::sampan)

add_executable(sampan_ssd_bench ssd.cpp)
target_link_libraries(sampan_ssd_bench PRIVATE sampan::vision)

add_executable(sampan_costs_bench costs.cpp)
target_link_libraries(sampan_costs_bench PRIVATE sampan::text sampan::vision sampan::compiled)

add_executable(sampan_csv_bench csv.cpp)
target_link_libraries(sampan_csv_bench PRIVATE sampan::io)

add_executable(sampan_fma_peak fma_peak.cpp)
target_link_libraries(sampan_fma_peak PRIVATE sampan::sampan)

add_executable(sampan_recompute_bench recompute.cpp)
target_link_libraries(sampan_recompute_bench PRIVATE sampan::sampan)

add_executable(sampan_optimizer_bench optimizer.cpp)
target_link_libraries(sampan_optimizer_bench PRIVATE sampan::sampan)

# build_cost.py compiles these itself. The target is for clang-tidy.
add_library(sampan_timed_programs OBJECT EXCLUDE_FROM_ALL programs/mlp.cpp programs/resnet.cpp)
target_link_libraries(sampan_timed_programs PRIVATE sampan::compiled)

if(SAMPAN_PSERVER_FOUND)
  add_executable(sampan_pserver_bench pserver.cpp)
  target_link_libraries(sampan_pserver_bench PRIVATE sampan::pserver sampan::compiled)
endif()

if(SAMPAN_MPI_FOUND)
  add_executable(sampan_mpi_bench mpi.cpp)
  target_link_libraries(sampan_mpi_bench PRIVATE sampan::mpi sampan::io)
endif()

if(SAMPAN_CUDA_FOUND)
  add_executable(sampan_gpu_bench EXCLUDE_FROM_ALL gpu.cpp)
  target_link_libraries(sampan_gpu_bench PRIVATE sampan::cuda sampan::io)
endif()

find_package(benchmark QUIET)
# oneDNN's own CMake package would also ask for the development files of its GPU run time.
find_path(SAMPAN_DNNL_INCLUDE_DIR dnnl.hpp)
find_library(SAMPAN_DNNL_LIBRARY dnnl)
if(NOT benchmark_FOUND OR NOT SAMPAN_DNNL_INCLUDE_DIR OR NOT SAMPAN_DNNL_LIBRARY)
  message(STATUS "Sampan: sampan_kernel_bench is left out; it needs Google Benchmark and oneDNN 2 "
                 "(Debian: libbenchmark-dev libdnnl-dev)")
  return()
endif()

add_executable(sampan_kernel_bench kernels.cpp)
target_include_directories(sampan_kernel_bench SYSTEM PRIVATE "${SAMPAN_DNNL_INCLUDE_DIR}")
target_link_libraries(sampan_kernel_bench PRIVATE
  sampan::sampan benchmark::benchmark "${SAMPAN_DNNL_LIBRARY}" ${CMAKE_DL_LIBS})
