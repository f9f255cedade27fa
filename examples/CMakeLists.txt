add_custom_target(sampan_examples)

# sampan_add_example(<folder> <library>...): one program from the folder's sources, named after it.
function(sampan_add_example name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(sampan_examples ${name})
endfunction()

sampan_add_example(fit_a_line sampan::sampan)
sampan_add_example(fashion_mnist sampan::io sampan_dep_cli11)
