# Read by CTest: registers each Catch2 case as a test of its own, so that each can be selected, timed and skipped.

# An emulator to run the unit tests under, if any.
separate_arguments(launcher UNIX_COMMAND "$ENV{SAMPAN_TEST_LAUNCHER}")

# The lines that a test program prints for --list-for-ctest call this. The remaining arguments are the case's tags.
function(sampan_add_case name filter)
  add_test("${folder}: ${name}" ${launcher} "${program}" "${filter}")
  set_tests_properties("${folder}: ${name}" PROPERTIES LABELS "unit;${folder};${ARGN}" SKIP_RETURN_CODE 77)
endfunction()

# The remaining arguments are labels that must also select the failure of a program that is missing or crashes.
function(sampan_discover_cases folder program)
  execute_process(COMMAND ${launcher} "${program}" --list-for-ctest
    OUTPUT_VARIABLE cases RESULT_VARIABLE status ERROR_QUIET TIMEOUT 60)
  if(status EQUAL 0)
    cmake_language(EVAL CODE "${cases}")
  else()
    add_test("${folder}: the program lists its cases" ${launcher} "${program}" --list-for-ctest)
    set_tests_properties("${folder}: the program lists its cases" PROPERTIES LABELS "unit;${folder};${ARGN}")
  endif()
endfunction()
