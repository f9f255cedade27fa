# sampan::compiled: the library's bodies, built once.
#
# A header includes its impl/*.ipp file unless SAMPAN_COMPILED, or SAMPAN_COMPILED_<PART>, is defined. That line
# decides which archive holds the bodies. A header in core/os/ can have two such files, NAME_posix and NAME_windows.
include("${CMAKE_CURRENT_LIST_DIR}/SampanParts.cmake")

set(include_dir "${PROJECT_SOURCE_DIR}/include")
file(GLOB_RECURSE body_files CONFIGURE_DEPENDS RELATIVE "${include_dir}" "${include_dir}/sampan/*.ipp")
foreach(body_file IN LISTS body_files)
  string(REGEX REPLACE "impl/([^/]*)\\.ipp$" "\\1.hpp" header "${body_file}")
  string(REGEX REPLACE "_(posix|windows)\\.hpp$" ".hpp" header "${header}")
  file(STRINGS "${include_dir}/${header}" guard REGEX "^#if !defined\\(SAMPAN_COMPILED[A-Z_]*\\)$")
  string(REGEX MATCH "SAMPAN_COMPILED[A-Z_]*" macro "${guard}")
  string(APPEND ${macro}_headers "#include <${header}>\n")
  string(APPEND ${macro}_bodies "#include <${body_file}>\n")
endforeach()

# sampan_add_archive(<name> <source>...): a static library of the bodies that SAMPAN_<NAME> leaves out.
function(sampan_add_archive name)
  string(TOUPPER SAMPAN_${name} macro)
  set(source "${PROJECT_BINARY_DIR}/bodies/${name}.cpp")
  # The headers come first, so that the bodies of any other part that they include stay inline.
  file(GENERATE OUTPUT "${source}" CONTENT
    "${${macro}_headers}\n#undef SAMPAN_BODY\n#define SAMPAN_BODY\n${${macro}_bodies}")
  sampan_add_library(${name} STATIC "${source}" ${ARGN})
  target_compile_definitions(sampan_${name} PRIVATE ${macro} SAMPAN_BUILDING_ARCHIVE)
  # Optimised in every configuration: that is what makes a debug build of the user's own code usable.
  target_compile_options(sampan_${name} PRIVATE -ffunction-sections -fdata-sections
    $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>
    $<$<NOT:$<CONFIG:Release,RelWithDebInfo>>:${SAMPAN_COMPILED_OPTIMIZATION}>)
  if(NOT PROJECT_IS_TOP_LEVEL)
    # A parent's warning flags are for its own code.
    target_compile_options(sampan_${name} PRIVATE -w)
  endif()
  # Each source gives the headers' macros its own meaning, so none can start from another's headers.
  set_target_properties(sampan_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON DISABLE_PRECOMPILE_HEADERS ON UNITY_BUILD OFF EXCLUDE_FROM_ALL ON)
endfunction()

file(GLOB compiled_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/*.cpp")
sampan_add_archive(compiled ${compiled_sources})
target_link_libraries(sampan_compiled PUBLIC sampan::sampan)
target_compile_definitions(sampan_compiled INTERFACE SAMPAN_COMPILED)
target_precompile_headers(sampan_compiled INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:<sampan/sampan.hpp$<ANGLE-R>>")
# So that a program holds only the functions that it uses.
target_link_options(sampan_compiled INTERFACE $<HOST_LINK:LINKER:$<IF:$<PLATFORM_ID:Darwin>,-dead_strip,--gc-sections>>)
set_target_properties(sampan_compiled PROPERTIES
  INTERFACE_SAMPAN_COMPILED ON COMPATIBLE_INTERFACE_BOOL SAMPAN_COMPILED
  EXCLUDE_FROM_ALL $<NOT:$<BOOL:${SAMPAN_INSTALL}>>)

foreach(part IN LISTS SAMPAN_PARTS)
  sampan_add_archive(compiled_${part})
  target_link_libraries(sampan_compiled_${part} PRIVATE sampan::compiled)
  if(TARGET sampan::${part})
    target_link_libraries(sampan_compiled_${part} PRIVATE sampan::${part})
  endif()
endforeach()

# A project that never names sampan::compiled builds nothing.
function(sampan_attach_parts_if_linked)
  sampan_is_linked(linked compiled "${CMAKE_SOURCE_DIR}")
  if(linked)
    sampan_attach_parts(sampan_)
  endif()
endfunction()

if(PROJECT_IS_TOP_LEVEL)
  sampan_attach_parts(sampan_)
else()
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL sampan_attach_parts_if_linked)
endif()
