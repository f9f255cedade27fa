# Adds the target sampan_<name>, which users know as sampan::<name> whether it is vendored or installed.
function(sampan_add_library name)
  add_library(sampan_${name} ${ARGN})
  add_library(sampan::${name} ALIAS sampan_${name})
  set_target_properties(sampan_${name} PROPERTIES EXPORT_NAME ${name})
endfunction()

sampan_add_library(sampan INTERFACE)
target_compile_features(sampan_sampan INTERFACE cxx_std_20)
target_include_directories(sampan_sampan INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(sampan_sampan INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
# Unoptimised, one source has more functions than a plain object file of Windows has room for.
target_compile_options(sampan_sampan INTERFACE
  "$<$<AND:$<PLATFORM_ID:Windows>,$<COMPILE_LANG_AND_ID:CXX,GNU>>:-Wa,-mbig-obj>")
# A program exports the symbols marked SAMPAN_SHARED, so that the plug-ins which it opens use its context.
target_link_options(sampan_sampan INTERFACE
  "$<$<PLATFORM_ID:Linux>:$<HOST_LINK:LINKER:--export-dynamic-symbol=*sampan_shared*>>")
if(NOT PROJECT_IS_TOP_LEVEL)
  include("${CMAKE_CURRENT_LIST_DIR}/SampanBuildType.cmake")
endif()

# The installed package finds these dependencies again: see sampanConfig.cmake.in.
sampan_add_library(io INTERFACE)
target_link_libraries(sampan_io INTERFACE
  sampan::sampan $<BUILD_INTERFACE:sampan_dep_json> $<BUILD_INTERFACE:sampan_dep_zlib> $<$<PLATFORM_ID:Darwin>:iconv>)

sampan_add_library(text INTERFACE)
target_link_libraries(sampan_text INTERFACE sampan::io)

sampan_add_library(vision INTERFACE)
target_link_libraries(sampan_vision INTERFACE sampan::io
  $<BUILD_INTERFACE:sampan_dep_jpeg> $<BUILD_INTERFACE:sampan_dep_png> $<BUILD_INTERFACE:sampan_dep_pugixml>
  $<BUILD_INTERFACE:sampan_dep_optional>)

sampan_add_library(pserver INTERFACE)
target_link_libraries(sampan_pserver INTERFACE
  sampan::sampan $<BUILD_INTERFACE:sampan_dep_asio> $<BUILD_INTERFACE:sampan_dep_openssl>)

sampan_add_library(mpi INTERFACE)
target_link_libraries(sampan_mpi INTERFACE sampan::sampan $<BUILD_INTERFACE:sampan_dep_mpi>)
