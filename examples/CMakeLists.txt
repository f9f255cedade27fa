add_custom_target(sampan_examples)

# The way into a job, with whatever this build has of parameter servers and MPI.
add_library(sampan_example_jobs STATIC common/join_job.cpp)
target_include_directories(sampan_example_jobs PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(sampan_example_jobs PUBLIC sampan::sampan)
if(SAMPAN_PSERVER_FOUND)
  target_compile_definitions(sampan_example_jobs PUBLIC SAMPAN_EXAMPLES_PSERVER)
  target_link_libraries(sampan_example_jobs PUBLIC sampan::pserver)
endif()
if(SAMPAN_MPI_FOUND)
  target_compile_definitions(sampan_example_jobs PRIVATE SAMPAN_EXAMPLES_MPI)
  target_link_libraries(sampan_example_jobs PRIVATE sampan::mpi)
endif()

# sampan_add_example(<folder> <library>...): one program from the folder's sources, named after it.
#
# A folder with a gpu.cu also has a no_gpu.cpp, which takes its place where there is no CUDA, and in <folder>_cpu.
# The rest is left to the host compiler, because nvcc slows the CPU's kernels down.
function(sampan_add_example name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/no_gpu\\.cpp$")
  add_library(${name}_host OBJECT ${sources})
  target_include_directories(${name}_host PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${name}_host PUBLIC ${ARGN} ${CMAKE_DL_LIBS})
  if(SAMPAN_QUICK_BUILD AND NOT name STREQUAL "fit_a_line")
    # The heavy arithmetic stays at -O2, compiled once. fit_a_line stands for the headers alone.
    target_link_libraries(${name}_host PUBLIC sampan::compiled)
    target_compile_options(${name}_host PRIVATE -O1)
  endif()

  # The host's objects come first, so that the linker keeps their copy of a function that nvcc has compiled too.
  add_executable(${name} $<TARGET_OBJECTS:${name}_host>)
  target_link_libraries(${name} PRIVATE ${name}_host)
  add_dependencies(sampan_examples ${name})
  if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}/gpu.cu")
    return()
  endif()

  add_executable(${name}_cpu ${name}/no_gpu.cpp)
  target_link_libraries(${name}_cpu PRIVATE ${name}_host)
  add_dependencies(sampan_examples ${name}_cpu)
  if(SAMPAN_CUDA_FOUND)
    target_sources(${name} PRIVATE ${name}/gpu.cu)
    target_link_libraries(${name} PRIVATE sampan::cuda)
    if(SAMPAN_NCCL_FOUND AND sampan_example_jobs IN_LIST ARGN)
      target_compile_definitions(${name} PRIVATE SAMPAN_EXAMPLES_NCCL)
      target_link_libraries(${name} PRIVATE sampan::nccl)
    endif()
  else()
    target_sources(${name} PRIVATE ${name}/no_gpu.cpp)
  endif()
endfunction()

sampan_add_example(fit_a_line sampan::sampan)
sampan_add_example(fashion_mnist sampan::io sampan_dep_cli11)
sampan_add_example(simnet sampan::text sampan_dep_cli11 sampan_example_jobs)
sampan_add_example(mobilenet_ssd sampan::vision sampan_dep_cli11 sampan_example_jobs)
sampan_add_example(gpt sampan::io sampan::compiled sampan_dep_cli11)
sampan_add_example(resnet sampan::vision sampan::compiled sampan_dep_cli11)

file(GLOB lessons CONFIGURE_DEPENDS tutorial/*.cpp)
foreach(source IN LISTS lessons)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE sampan::io sampan::compiled)
  # Their arithmetic is in sampan::compiled.
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(sampan_examples ${name})
endforeach()
target_link_libraries(04_pretrained_backbone PRIVATE sampan::vision)
target_compile_options(04_pretrained_backbone PRIVATE -O2)

# The starter is a project of its own. This target is for clang-tidy.
add_library(sampan_starter OBJECT EXCLUDE_FROM_ALL starter/main.cpp)
target_link_libraries(sampan_starter PRIVATE sampan::sampan)
