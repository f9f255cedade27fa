# Read by CTest: registers each Catch2 case as a test of its own, so that each can be selected, timed and skipped.

# An emulator to run the unit tests under, if any.
separate_arguments(launcher UNIX_COMMAND "$ENV{SAMPAN_TEST_LAUNCHER}")
get_filename_component(tests_folder "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

# The lines that a test program prints for --list-for-ctest call this. The remaining arguments are the case's tags.
function(sampan_add_case name filter)
  if(DEFINED obstacle)
    add_test("${title}: ${name}" sh -c [[echo "$0" && exit 77]] "${obstacle}")
  else()
    add_test("${title}: ${name}" ${launcher} "${program}" "${filter}")
  endif()
  set_tests_properties("${title}: ${name}" PROPERTIES LABELS "${labels};${ARGN}" SKIP_RETURN_CODE 77)
  if(labels STREQUAL "gpu")
    set_tests_properties("${title}: ${name}" PROPERTIES WORKING_DIRECTORY "${tests_folder}")
  endif()
endfunction()

# The remaining arguments are labels that must also select the failure of a program that is missing or crashes.
function(sampan_discover_cases title labels program)
  execute_process(COMMAND ${launcher} "${program}" --list-for-ctest
    OUTPUT_VARIABLE cases RESULT_VARIABLE status ERROR_QUIET TIMEOUT 60)
  if(status EQUAL 0)
    cmake_language(EVAL CODE "${cases}")
  else()
    add_test("${title}: the program lists its cases" ${launcher} "${program}" --list-for-ctest)
    set_tests_properties("${title}: the program lists its cases" PROPERTIES LABELS "${labels};${ARGN}")
  endif()
endfunction()

# Stands for a program's cases in the list of skipped tests.
function(sampan_skip_cases title labels reason)
  add_test("${title}: ${reason}" sh -c "exit 77")
  set_tests_properties("${title}: ${reason}" PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77)
endfunction()

function(sampan_discover_gpu_cases title program)
  if(EXISTS "${program}")
    # Without a GPU, each case would load NVIDIA's libraries only to give this same answer.
    execute_process(COMMAND "${program}" "no such case" OUTPUT_VARIABLE answer RESULT_VARIABLE status ERROR_QUIET
      OUTPUT_STRIP_TRAILING_WHITESPACE TIMEOUT 60)
    if(status EQUAL 77)
      set(obstacle "${answer}")
    endif()
    sampan_discover_cases("${title}" gpu "${program}")
  else()
    sampan_skip_cases("${title}" gpu "sampan_gpu_tests is not built")
  endif()
endfunction()
