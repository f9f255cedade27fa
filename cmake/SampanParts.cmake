# The parts of the library whose bodies need more than the standard library, or that few programs use. Each has an
# archive of its own, sampan_compiled_<part>. `jobs` is what sampan::pserver and sampan::mpi share.
set(SAMPAN_PARTS jobs io text vision pserver mpi)

# Has each target link its parts' archives. An archive adds nothing to a header-only program, whose sources define all
# that they use. Only a target that also links sampan::compiled leaves the bodies out, and so takes them from there.
function(sampan_attach_parts prefix)
  set(compiled "$<BOOL:$<TARGET_PROPERTY:SAMPAN_COMPILED>>")
  foreach(pair io:io text:text vision:vision pserver:pserver pserver:jobs mpi:mpi mpi:jobs)
    string(REGEX MATCH "(.*):(.*)" pair ${pair})
    set(target ${prefix}${CMAKE_MATCH_1})
    set(archive ${prefix}compiled_${CMAKE_MATCH_2})
    string(TOUPPER SAMPAN_COMPILED_${CMAKE_MATCH_2} macro)
    if(NOT TARGET ${target} OR NOT TARGET ${archive})
      continue()
    endif()
    # An installed package attaches again, since it may lack an archive.
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES $<BUILD_INTERFACE:${archive}>)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS
      $<BUILD_INTERFACE:$<${compiled}:${macro}>>)
    if(pair STREQUAL "io:io")
      set_property(TARGET ${target} APPEND PROPERTY INTERFACE_PRECOMPILE_HEADERS
        "$<BUILD_INTERFACE:$<$<AND:${compiled},$<COMPILE_LANGUAGE:CXX>>:<sampan/io.hpp$<ANGLE-R>>>")
    endif()
  endforeach()
endfunction()
