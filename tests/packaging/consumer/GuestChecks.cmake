# The cache's entries as NAME=VALUE, less CMake's own bookkeeping.
function(list_settings result)
  set(settings "")
  get_property(names DIRECTORY PROPERTY CACHE_VARIABLES)
  list(FILTER names EXCLUDE REGEX "^(FETCHCONTENT_|GIT_EXECUTABLE$|sampan_(SOURCE_DIR|BINARY_DIR|IS_TOP_LEVEL)$)")
  foreach(name IN LISTS names)
    get_property(type CACHE "${name}" PROPERTY TYPE)
    if(NOT type STREQUAL "INTERNAL")
      list(APPEND settings "${name}=$CACHE{${name}}")
    endif()
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

macro(remember_cache)
  list_settings(settings_before)
endmacro()

# Fails if adding the folder gave this project a cache setting, a subdirectory, a program or an unprefixed target.
function(check_guest folder)
  list_settings(additions)
  list(REMOVE_ITEM additions ${settings_before})

  get_directory_property(subdirectories DIRECTORY "${folder}" SUBDIRECTORIES)
  list(APPEND additions ${subdirectories})

  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE" OR NOT target MATCHES "^sampan_")
      list(APPEND additions "target ${target}")
    endif()
  endforeach()

  if(NOT additions STREQUAL "")
    message(FATAL_ERROR "Sampan added to its parent: ${additions}")
  endif()
endfunction()
