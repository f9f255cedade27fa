# Finds nvcc, cuBLAS, cuDNN and NCCL, and builds the GPU kernels. It is installed with the package, which does both
# again where it is used.
#
# The search takes, in this order:
#   1. CMAKE_CUDA_COMPILER or CUDACXX, CUDNN_ROOT and NCCL_ROOT; for a library, then nvcc's own toolkit
#   2. CUDAToolkit_ROOT, CUDA_HOME, CUDA_PATH and CMAKE_PREFIX_PATH; for nvcc, then the PATH
#   3. the active conda environment, /usr/local/cuda, /opt/cuda, /usr/local and /usr
#   4. NVIDIA's pip packages, for Python3_EXECUTABLE or else python3. With nvcc itself from pip, a project that has .cu
#      files also needs -DCMAKE_CUDA_FLAGS=-L<site-packages>/nvidia/cu13/lib
#
# The kernels are optimised in every configuration. Their build reads CMAKE_CUDA_ARCHITECTURES or CUDAARCHS,
# CMAKE_CUDA_HOST_COMPILER or CUDAHOSTCXX, CMAKE_CUDA_FLAGS or CUDAFLAGS, and CMAKE_CUDA_COMPILER_LAUNCHER, which is
# ccache if CMAKE_CXX_COMPILER_LAUNCHER is. Set them before Sampan is added or found.
#
# CMake's FindCUDAToolkit knows neither cuDNN nor NCCL, cannot use NVIDIA's pip packages, whose libraries have only
# versioned names, and would fill a parent project's cache. This search leaves nothing there.
cmake_policy(VERSION 3.21)

# The folders nvidia/* of the pip packages of Python3_EXECUTABLE, or else of the python3 on the path.
function(_sampan_pip_prefixes result)
  set(python python3)
  if(Python3_EXECUTABLE)
    set(python "${Python3_EXECUTABLE}")
  endif()
  execute_process(COMMAND "${python}" -c "import sys; print(*filter(None, sys.path), sep=';', end='')"
    OUTPUT_VARIABLE folders ERROR_QUIET TIMEOUT 30)
  set(prefixes "")
  foreach(folder IN LISTS folders)
    file(GLOB packages "${folder}/nvidia/*")
    list(APPEND prefixes ${packages})
  endforeach()
  set(${result} "${prefixes}" PARENT_SCOPE)
endfunction()

function(_sampan_first_existing result)
  set(${result} "" PARENT_SCOPE)
  foreach(path IN LISTS ARGN)
    if(EXISTS "${path}")
      set(${result} "${path}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Sets <name>_include and <name>_library from the first of the remaining arguments, prefixes, that holds both: a header
# of one installation must not meet the library of another.
function(_sampan_find_nvidia_library name header file)
  set(${name}_library "" PARENT_SCOPE)
  set(${name}_include "" PARENT_SCOPE)
  set(target "targets/${CMAKE_SYSTEM_PROCESSOR}-linux")
  foreach(prefix IN LISTS ARGN)
    set(headers include "include/${CMAKE_LIBRARY_ARCHITECTURE}" "${target}/include" targets/sbsa-linux/include)
    set(libraries lib64 lib "lib/${CMAKE_LIBRARY_ARCHITECTURE}" "${target}/lib" targets/sbsa-linux/lib)
    list(TRANSFORM headers PREPEND "${prefix}/")
    list(TRANSFORM headers APPEND "/${header}")
    list(TRANSFORM libraries PREPEND "${prefix}/")
    list(TRANSFORM libraries APPEND "/${file}")
    _sampan_first_existing(found_header ${headers})
    _sampan_first_existing(found_library ${libraries})
    if(found_header AND found_library)
      cmake_path(GET found_header PARENT_PATH include)
      set(${name}_include "${include}" PARENT_SCOPE)
      set(${name}_library "${found_library}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Joins with dots the values of a header's macros <stem>_MAJOR, _MINOR and _PATCH or _PATCHLEVEL.
function(_sampan_header_version result header stem)
  set(parts "")
  if(EXISTS "${header}")
    file(STRINGS "${header}" parts REGEX "^#define ${stem}_(MAJOR|MINOR|PATCH|PATCHLEVEL) +[0-9]+$")
  endif()
  list(TRANSFORM parts REPLACE ".* " "")
  list(JOIN parts "." version)
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

macro(_sampan_give_up_on_cuda)
  string(CONCAT SAMPAN_CUDA_REPORT ${ARGN})
  set(SAMPAN_CUDA_REPORT "${SAMPAN_CUDA_REPORT}" PARENT_SCOPE)
  return()
endmacro()

# Sets SAMPAN_CUDA_FOUND, and SAMPAN_CUDA_REPORT to what was found or what is lacking. On success it also sets
# SAMPAN_NVCC, SAMPAN_CUDA_VERSION, SAMPAN_CUDA_INCLUDE_DIRS, SAMPAN_CUDA_LIBRARIES, SAMPAN_CUDNN_LIBRARY, and
# SAMPAN_NCCL_LIBRARY and SAMPAN_NCCL_INCLUDE_DIR, which can be empty.
function(sampan_find_cuda)
  set(SAMPAN_CUDA_FOUND FALSE PARENT_SCOPE)
  _sampan_pip_prefixes(pip)
  string(REPLACE ":" ";" named "$ENV{CMAKE_PREFIX_PATH}")
  list(PREPEND named ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} ${CMAKE_PREFIX_PATH})
  set(usual $ENV{CONDA_PREFIX} /usr/local/cuda /opt/cuda /usr/local /usr)
  list(TRANSFORM usual PREPEND "${CMAKE_SYSROOT}" REGEX "^/(usr|opt)")

  string(REPLACE ":" ";" on_path "$ENV{PATH}")
  list(TRANSFORM on_path APPEND "/..")
  set(candidates ${named} ${on_path} ${usual} ${pip})
  list(TRANSFORM candidates APPEND /bin/nvcc)
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(candidates ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX})
    list(GET candidates 0 chosen)
    find_program(_sampan_chosen_nvcc "${chosen}" NO_CACHE)
    set(candidates "${_sampan_chosen_nvcc}")
  endif()
  _sampan_first_existing(nvcc ${candidates})
  if(NOT nvcc)
    _sampan_give_up_on_cuda("nvcc was not found; install the CUDA Toolkit 12 or later, or set CUDAToolkit_ROOT")
  endif()
  cmake_path(NORMAL_PATH nvcc)
  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE banner ERROR_QUIET TIMEOUT 30)
  if(NOT banner MATCHES "release (([0-9]+)\\.[0-9]+)")
    _sampan_give_up_on_cuda("${nvcc} does not run, or is not nvcc")
  endif()
  set(version ${CMAKE_MATCH_1})
  set(major ${CMAKE_MATCH_2})
  if(major LESS 12)
    _sampan_give_up_on_cuda("${nvcc} is of CUDA ${version}, and C++20 needs 12 or later")
  endif()

  file(REAL_PATH "${nvcc}" toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
  # A toolkit from pip has cuDNN and NCCL beside it.
  cmake_path(GET toolkit PARENT_PATH beside)
  set(prefixes "${toolkit}" "${beside}/cudnn" "${beside}/nccl" ${named} ${usual} ${pip})
  _sampan_find_nvidia_library(cudart cuda_runtime_api.h libcudart_static.a ${prefixes})
  _sampan_find_nvidia_library(cublas cublas_v2.h libcublas.so.${major} ${prefixes})
  _sampan_find_nvidia_library(cudnn cudnn.h libcudnn.so.9 ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${prefixes})
  _sampan_find_nvidia_library(nccl nccl.h libnccl.so.2 ${NCCL_ROOT} $ENV{NCCL_ROOT} ${prefixes})
  if(NOT cudart_library)
    _sampan_give_up_on_cuda("CUDA ${version} (${nvcc}) has no libcudart_static.a; install the CUDA run time's files")
  endif()
  if(NOT cublas_library)
    _sampan_give_up_on_cuda("CUDA ${version} (${nvcc}) has no cuBLAS ${major}; install it, or add it to CMAKE_PREFIX_PATH")
  endif()
  if(NOT cudnn_library)
    _sampan_give_up_on_cuda("CUDA ${version} is there, but cuDNN 9 was not found; install it "
      "(pip install nvidia-cudnn-cu${major}), or set CUDNN_ROOT")
  endif()

  _sampan_header_version(cudnn_version "${cudnn_include}/cudnn_version.h" CUDNN)
  set(nccl "no NCCL")
  if(nccl_library)
    _sampan_header_version(nccl_version "${nccl_include}/nccl.h" NCCL)
    set(nccl "NCCL ${nccl_version} (${nccl_library})")
  endif()
  string(CONCAT report "CUDA ${version} (${nvcc}), cuBLAS (${cublas_library}), "
    "cuDNN ${cudnn_version} (${cudnn_library}), ${nccl}")

  string(REGEX REPLACE "libcublas([^/]*)$" "libcublasLt\\1" cublas_lt "${cublas_library}")
  set(includes "${cudart_include}" "${cublas_include}" "${cudnn_include}")
  list(REMOVE_DUPLICATES includes)
  set(SAMPAN_CUDA_FOUND TRUE PARENT_SCOPE)
  set(SAMPAN_CUDA_REPORT "${report}" PARENT_SCOPE)
  set(SAMPAN_NVCC "${nvcc}" PARENT_SCOPE)
  set(SAMPAN_CUDA_VERSION ${version} PARENT_SCOPE)
  set(SAMPAN_CUDA_INCLUDE_DIRS "${includes}" PARENT_SCOPE)
  set(SAMPAN_CUDA_LIBRARIES "${cublas_library}" "${cublas_lt}" "${cudnn_library}" "${cudart_library}" PARENT_SCOPE)
  set(SAMPAN_CUDNN_LIBRARY "${cudnn_library}" PARENT_SCOPE)
  set(SAMPAN_NCCL_LIBRARY "${nccl_library}" PARENT_SCOPE)
  set(SAMPAN_NCCL_INCLUDE_DIR "${nccl_include}" PARENT_SCOPE)
endfunction()

# The compute capabilities of this machine's GPUs, as far as nvcc can compile for them.
function(sampan_native_architectures result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE present ERROR_QUIET TIMEOUT 30)
  execute_process(COMMAND "${SAMPAN_NVCC}" --list-gpu-arch OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
  string(REPLACE "." "" present "${present}")
  list(REMOVE_DUPLICATES present)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(JOIN known "|" known)
  list(FILTER present INCLUDE REGEX "^(${known})$")
  set(${result} "${present}" PARENT_SCOPE)
endfunction()

# CMAKE_CUDA_ARCHITECTURES or CUDAARCHS; or else this machine's GPUs; or else 80, whose PTX serves anything newer.
function(sampan_cuda_architectures result)
  set(chosen "${CMAKE_CUDA_ARCHITECTURES}")
  if(chosen STREQUAL "")
    set(chosen "$ENV{CUDAARCHS}")
  endif()
  if(chosen STREQUAL "")
    sampan_native_architectures(chosen)
    list(TRANSFORM chosen APPEND -real)
  endif()
  if(chosen STREQUAL "")
    set(chosen 80)
  endif()
  set(${result} "${chosen}" PARENT_SCOPE)
endfunction()

# nvcc with its flags, from the settings that CMake's own CUDA language would read.
function(sampan_nvcc_command result)
  set(command "${SAMPAN_NVCC}" -std=c++20 --Werror=cross-execution-space-call -Xcompiler=-fPIC,-O2)
  set(host ${CMAKE_CUDA_HOST_COMPILER} $ENV{CUDAHOSTCXX})
  if(host)
    list(GET host 0 host)
    list(APPEND command "-ccbin=${host}")
  endif()

  sampan_cuda_architectures(architectures)
  foreach(architecture IN LISTS architectures)
    if(architecture MATCHES "^([0-9]+[a-z]?)(-real|-virtual)?$")
      if(NOT CMAKE_MATCH_2 STREQUAL "-virtual")
        list(APPEND command --generate-code=arch=compute_${CMAKE_MATCH_1},code=sm_${CMAKE_MATCH_1})
      endif()
      if(NOT CMAKE_MATCH_2 STREQUAL "-real")
        list(APPEND command --generate-code=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
      endif()
    elseif(architecture)
      list(APPEND command -arch=${architecture})
    endif()
  endforeach()

  foreach(folder IN LISTS SAMPAN_CUDA_INCLUDE_DIRS)
    if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
      list(APPEND command -isystem "${folder}")
    endif()
  endforeach()

  if(NOT DEFINED CMAKE_CUDA_FLAGS)
    set(CMAKE_CUDA_FLAGS "$ENV{CUDAFLAGS}")
  endif()
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
  # The kernels share containers with the host compiler's objects, so both must lay them out alike.
  string(TOUPPER "CMAKE_CXX_FLAGS_${CMAKE_BUILD_TYPE}" flags_of_type)
  string(REGEX MATCHALL "-D_GLIBCXX_[^ ]+" layout "${CMAKE_CXX_FLAGS} ${${flags_of_type}}")
  set(${result} ${command} ${layout} ${flags} PARENT_SCOPE)
endfunction()

# sampan_add_nvcc_library(<target> SOURCES_IN <folder> INCLUDES <folder>...): a static library of the folder's .cu
# files, built only if something links it.
#
# These are custom commands, because enabling CMake's CUDA language would fill the cache of a project that has only CXX.
# nvcc reaches the folders through links, so that its command is the same in every project, and ccache recognises it.
function(sampan_add_nvcc_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" SOURCES_IN INCLUDES)
  set(work "${target}.nvcc")
  file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${work}")
  # With RESULT, a file system without links stops only a build that needs them.
  file(CREATE_LINK "${arg_SOURCES_IN}" "${CMAKE_CURRENT_BINARY_DIR}/${work}/sources" RESULT ignored SYMBOLIC)
  sampan_nvcc_command(nvcc)
  foreach(folder IN LISTS arg_INCLUDES)
    list(FIND arg_INCLUDES "${folder}" number)
    file(CREATE_LINK "${folder}" "${CMAKE_CURRENT_BINARY_DIR}/${work}/include${number}" RESULT ignored SYMBOLIC)
    list(APPEND nvcc -I${work}/include${number})
  endforeach()

  set(launcher ${CMAKE_CUDA_COMPILER_LAUNCHER})
  if(NOT launcher AND CMAKE_CXX_COMPILER_LAUNCHER MATCHES "ccache")
    set(launcher ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()

  set(objects "")
  file(GLOB sources RELATIVE "${arg_SOURCES_IN}" "${arg_SOURCES_IN}/*.cu")
  foreach(source IN LISTS sources)
    set(object "${work}/${source}.o")
    add_custom_command(OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/${object}"
      COMMAND ${launcher} ${nvcc} -MD -MT ${object} -MF ${object}.d -c ${work}/sources/${source} -o ${object}
      DEPENDS "${arg_SOURCES_IN}/${source}" DEPFILE "${CMAKE_CURRENT_BINARY_DIR}/${object}.d"
      COMMENT "Building CUDA object ${object}" VERBATIM)
    list(APPEND objects "${CMAKE_CURRENT_BINARY_DIR}/${object}")
  endforeach()
  add_library(${target} STATIC EXCLUDE_FROM_ALL ${objects})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# The next two give an interface target what sampan_find_cuda() has found. None of it is exported: paths differ between
# machines.

# What compiling a file needs, be it .cpp or .cu.
function(sampan_attach_cuda_headers target)
  set(flags --Werror=cross-execution-space-call)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CUDA_HOST_COMPILER MATCHES "clang|nvc")
    # nvcc drops always_inline from the lambdas of the CPU's kernels. This pass of GCC then clones them, and every
    # AVX primitive in a clone stays a call.
    list(APPEND flags -Xcompiler=-fno-ipa-sra)
  endif()
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    # These do not know that nvcc has C++20.
    list(APPEND flags -std=c++20)
  else()
    # The feature is an error in a project that has not enabled the language.
    target_compile_features(${target} INTERFACE "$<BUILD_INTERFACE:$<$<CUDA_COMPILER_ID:NVIDIA>:cuda_std_20>>")
  endif()
  target_compile_options(${target} INTERFACE "$<BUILD_INTERFACE:$<$<COMPILE_LANGUAGE:CUDA>:${flags}>>")
  target_include_directories(${target} SYSTEM INTERFACE "$<BUILD_INTERFACE:${SAMPAN_CUDA_INCLUDE_DIRS}>")
endfunction()

# That, NVIDIA's libraries, and the kernels, whose sources and Sampan's headers are in the two folders.
function(sampan_attach_cuda target sources headers)
  sampan_attach_cuda_headers(${target})
  if(NOT TARGET sampan_cuda_kernels)
    sampan_add_nvcc_library(sampan_cuda_kernels SOURCES_IN "${sources}" INCLUDES "${headers}")
  endif()
  set(libraries sampan_cuda_kernels ${SAMPAN_CUDA_LIBRARIES} rt ${CMAKE_DL_LIBS})
  target_link_libraries(${target} INTERFACE "$<BUILD_INTERFACE:${libraries}>")
endfunction()

# NCCL, and the source in the folder `sources` that makes Replicas use it. A macro would change their type instead.
function(sampan_attach_nccl target sources)
  if(NOT TARGET sampan_nccl_link)
    add_library(sampan_nccl_link STATIC EXCLUDE_FROM_ALL "${sources}/nccl_link.cpp")
    target_include_directories(sampan_nccl_link SYSTEM PRIVATE "${SAMPAN_NCCL_INCLUDE_DIR}")
    target_link_libraries(sampan_nccl_link PRIVATE sampan::cuda "${SAMPAN_NCCL_LIBRARY}")
    set_target_properties(sampan_nccl_link PROPERTIES POSITION_INDEPENDENT_CODE ON DISABLE_PRECOMPILE_HEADERS ON)
  endif()
  target_link_options(${target} INTERFACE "$<BUILD_INTERFACE:$<HOST_LINK:LINKER:--undefined=sampan_nccl_link>>")
  target_include_directories(${target} SYSTEM INTERFACE "$<BUILD_INTERFACE:${SAMPAN_NCCL_INCLUDE_DIR}>")
  target_link_libraries(${target} INTERFACE "$<BUILD_INTERFACE:sampan_nccl_link;${SAMPAN_NCCL_LIBRARY}>")
endfunction()

# Why sampan::nccl cannot be used, after sampan_find_cuda().
function(sampan_nccl_advice result)
  set(${result} "sampan::nccl needs CUDA, but ${SAMPAN_CUDA_REPORT}." PARENT_SCOPE)
  if(SAMPAN_CUDA_FOUND)
    string(REGEX MATCH "^[0-9]+" major "${SAMPAN_CUDA_VERSION}")
    set(${result} "sampan::nccl needs NCCL 2. Install it (pip install nvidia-nccl-cu${major}), or set NCCL_ROOT."
      PARENT_SCOPE)
  endif()
endfunction()
