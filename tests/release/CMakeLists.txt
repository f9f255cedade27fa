# The released manual's code, in manual/, must compile and link as it is. Building these targets is the test.

function(sampan_add_manual_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_compile_options(${name} PRIVATE -O0 -w)
  # Exported functions cannot be discarded, so the linker must find all that they call. clang-tidy leaves them alone.
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(sampan_tests ${name})
endfunction()

# Each by itself, so that its own includes must be enough.
foreach(name readme 01_gradients 02_own_layer 03_resume 04_pretrained_backbone)
  sampan_add_manual_program(released_${name} manual/${name}.cpp sampan::compiled)
endforeach()
target_link_libraries(released_03_resume PRIVATE sampan::io)
target_link_libraries(released_04_pretrained_backbone PRIVATE sampan::vision)

set(name "release: the README's program learns its line")
add_test(NAME ${name} COMMAND released_readme)
set_tests_properties(${name} PROPERTIES LABELS release PASS_REGULAR_EXPRESSION "20 years old: 3\\.(3|299)")

if(NOT (TARGET sampan_cuda_model AND SAMPAN_PSERVER_FOUND AND SAMPAN_MPI_FOUND AND SAMPAN_DLPACK_INCLUDE_DIR))
  sampan_add_script_test("release: linking the manual needs the model of CUDA, Asio, OpenSSL, MPI and dlpack.h" release
    sh -c "exit 77")
  return()
endif()

include_directories(SYSTEM "${SAMPAN_DLPACK_INCLUDE_DIR}")
set(cuda sampan_cuda_model sampan_host_thrust)
sampan_add_manual_program(released_manual_compiled link_manual.cpp ${cuda}
  sampan::compiled sampan::text sampan::vision sampan::pserver sampan::mpi)

# Not the library's targets, whose archives could supply a body that the headers lack.
set(dependencies json zlib jpeg png pugixml asio openssl mpi)
list(TRANSFORM dependencies PREPEND sampan_dep_)
sampan_add_manual_program(released_manual_header_only link_manual.cpp ${cuda} sampan::sampan ${dependencies})
