# The tests of the GPU back end. Each folder is built by nvcc, and by the host compiler against tests/cuda_model.

# Part of sampan_tests only where they can run, because nvcc is slow.
add_custom_target(sampan_gpu_tests)
if(SAMPAN_HAS_GPU)
  add_dependencies(sampan_tests sampan_gpu_tests)
endif()

if(NOT SAMPAN_CUDA_FOUND)
  sampan_at_test_time(sampan_gpu_tests "sampan_skip_cases(gpu [[gpu;cuda_model]] [[this build has no CUDA]])")
  return()
endif()

set(device_generic_folders tensor ops nn optim)

# Writes sources that include the remaining arguments in batches. A file's own language is the same for every target
# of a folder, so this is also how one source reaches two compilers.
function(sampan_batch_sources result stem extension)
  set(batches "")
  set(sources ${ARGN})
  while(sources)
    list(SUBLIST sources 0 8 batch)
    list(REMOVE_ITEM sources ${batch})
    list(TRANSFORM batch REPLACE ".+" "#include \"\\0\"\n")
    list(JOIN batch "" content)
    list(LENGTH batches number)
    set(path "${CMAKE_CURRENT_BINARY_DIR}/batches/${stem}_${number}.${extension}")
    file(GENERATE OUTPUT "${path}" CONTENT "${content}")
    list(APPEND batches "${path}")
  endwhile()
  set(${result} "${batches}" PARENT_SCOPE)
endfunction()

add_library(sampan_needs_gpu OBJECT support/needs_gpu.cu)
target_link_libraries(sampan_needs_gpu PRIVATE sampan_test_support sampan_dep_catch2 sampan::cuda)

foreach(folder cuda ${device_generic_folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  set(target sampan_gpu_${folder}_tests)
  sampan_batch_sources(batches ${target} cu ${sources})
  add_executable(${target} ${batches})
  target_link_libraries(${target} PRIVATE sampan_test_main sampan_needs_gpu sampan::cuda sampan::io sampan::compiled)
  target_compile_definitions(${target} PRIVATE SAMPAN_TEST_CUDA)
  target_compile_options(${target} PRIVATE -Xcompiler=-O0)
  add_dependencies(sampan_gpu_tests ${target})
  sampan_at_test_time(${target} "sampan_discover_gpu_cases(gpu/${folder} [[$<TARGET_FILE:${target}>]])")
endforeach()

# As system headers, which is how an installed Sampan is included, and where nvcc keeps its warnings to itself.
list(TRANSFORM SAMPAN_CUDA_INCLUDE_DIRS PREPEND -isystem= OUTPUT_VARIABLE includes)
sampan_add_script_test("compile_fail/cuda.cu (nvcc)" compile_fail "${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/check.py"
  "${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/cuda.cu" "${SAMPAN_NVCC}" -std=c++20 -arch=sm_80
  "-isystem=${PROJECT_SOURCE_DIR}/include" ${includes})
set_tests_properties("compile_fail/cuda.cu (nvcc)" PROPERTIES COST 100)

# What a host compiler needs to read the GPU's headers. scripts/lint uses it too.
set(includes ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${SAMPAN_CUDA_INCLUDE_DIRS})
foreach(folder IN LISTS CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES)
  if(EXISTS "${folder}/cccl")
    list(APPEND includes "${folder}/cccl")
  endif()
endforeach()
set(host_thrust THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
set(flags ${includes})
list(REMOVE_ITEM flags ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM flags PREPEND -isystem)
list(APPEND flags -D${host_thrust})
list(JOIN flags "\n" flags)
file(GENERATE OUTPUT host_cuda_flags.txt CONTENT "${flags}\n")

find_library(SAMPAN_BLAS_LIBRARY blas)
if(NOT SAMPAN_BLAS_LIBRARY)
  message(STATUS "Sampan: the tests on the model of CUDA are left out; they need a BLAS (Debian: libblas-dev)")
  sampan_at_test_time(sampan_cuda_model "sampan_skip_cases(model cuda_model [[no BLAS is installed]])")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS cuda_model/*.cpp)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
# Objects, not an archive: the linker would take the real cuDNN's function wherever the model's had not been pulled in.
add_library(sampan_cuda_model OBJECT ${sources})
target_include_directories(sampan_cuda_model SYSTEM PUBLIC ${includes})
target_compile_definitions(sampan_cuda_model PUBLIC ${host_thrust} SAMPAN_TEST_CUDA)
target_compile_options(sampan_cuda_model INTERFACE -O0 PRIVATE -O1)
target_link_libraries(sampan_cuda_model PUBLIC
  sampan_test_support "${SAMPAN_BLAS_LIBRARY}" "${SAMPAN_CUDNN_LIBRARY}" ${CMAKE_DL_LIBS})

foreach(folder cuda ${device_generic_folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(folder STREQUAL "cuda")
    file(GLOB sources CONFIGURE_DEPENDS cuda/*_test.cpp cuda_model/*_test.cpp)
  endif()
  set(target sampan_model_${folder}_tests)
  sampan_batch_sources(batches ${target} cpp ${sources})
  add_executable(${target} ${batches})
  target_link_libraries(${target} PRIVATE sampan_cuda_model sampan_test_main)
  sampan_link_test_program(${target} ${folder})
  if(folder IN_LIST device_generic_folders)
    # clang-tidy sees these sources in their build for the CPU.
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  sampan_at_test_time(${target} "sampan_discover_cases(model/${folder} cuda_model [[$<TARGET_FILE:${target}>]])")
endforeach()

# sampan_add_model_program(<name> <source> <library>...): a program of the project's, as bin/model/<name>. This is how
# clang-tidy sees its .cu file, and how tests run it.
function(sampan_add_model_program name source)
  sampan_batch_sources(batches model_${name} cpp "${PROJECT_SOURCE_DIR}/${source}")
  add_executable(model_${name} EXCLUDE_FROM_ALL ${batches})
  target_include_directories(model_${name} PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  target_link_libraries(model_${name} PRIVATE sampan_cuda_model ${ARGN})
  set_target_properties(model_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/model")
endfunction()

if(SAMPAN_BUILD_EXAMPLES)
  sampan_add_model_program(fashion_mnist examples/fashion_mnist/gpu.cu fashion_mnist_host)
  sampan_add_model_program(sampan_doctor_gpu tools/doctor/gpu.cu)
  sampan_add_model_program(simnet examples/simnet/gpu.cu simnet_host)
  sampan_add_model_program(mobilenet_ssd examples/mobilenet_ssd/gpu.cu mobilenet_ssd_host)
  add_dependencies(sampan_tests model_fashion_mnist model_sampan_doctor_gpu)
  add_dependencies(sampan_gpu_tests model_simnet model_mobilenet_ssd)
endif()
if(SAMPAN_BUILD_BENCHMARKS)
  sampan_add_model_program(sampan_gpu_bench bench/gpu.cu sampan::io)
endif()
