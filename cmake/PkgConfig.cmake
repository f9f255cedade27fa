# sampan.pc, sampan-io.pc and sampan-compiled.pc. Their paths start from their own folder, so a prefix can be moved.
set(pc_dir "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
file(RELATIVE_PATH pc_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")

# No -std flag: it would override a newer standard that the user has asked for.
function(sampan_write_pc name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESCRIPTION;REQUIRES;CFLAGS;LIBS" "")
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/${name}.pc" @ONLY CONTENT [[
includedir=${pcfiledir}/@pc_to_include@
libdir=${pcfiledir}/..

Name: @name@
Description: @arg_DESCRIPTION@
Version: @SAMPAN_VERSION@
Requires: @arg_REQUIRES@
Cflags: @arg_CFLAGS@
Libs: @arg_LIBS@
]])
endfunction()

set(pc_cflags [[-I${includedir} -pthread]])
set(pc_libs -pthread)
set(pc_io_libs "")
set(pc_drop_unused --gc-sections)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Plug-ins find the program's context by these symbols. The pattern is in a file because pkg-config escapes a star.
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/shared-symbols.list" CONTENT "{ *sampan_shared*; };\n")
  install(FILES "${PROJECT_BINARY_DIR}/shared-symbols.list" DESTINATION "${CMAKE_INSTALL_LIBDIR}/sampan")
  string(APPEND pc_libs [[ -ldl -Wl,--export-dynamic-symbol-list=${libdir}/sampan/shared-symbols.list]])
elseif(APPLE)
  set(pc_io_libs -liconv)
  set(pc_drop_unused -dead_strip)
elseif(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  string(APPEND pc_cflags " -Wa,-mbig-obj")
endif()

sampan_write_pc(sampan DESCRIPTION "${SAMPAN_SUMMARY}" CFLAGS "${pc_cflags}" LIBS "${pc_libs}")
sampan_write_pc(sampan-io DESCRIPTION "Sampan with its files, logs and text"
  REQUIRES "sampan = ${SAMPAN_VERSION}, nlohmann_json >= 3.10, zlib" LIBS "${pc_io_libs}")
sampan_write_pc(sampan-compiled DESCRIPTION "Sampan with its bodies built once" REQUIRES "sampan = ${SAMPAN_VERSION}"
  CFLAGS -DSAMPAN_COMPILED LIBS "-L\${libdir} -lsampan_compiled -Wl,${pc_drop_unused}")

install(FILES "${PROJECT_BINARY_DIR}/sampan.pc" "${PROJECT_BINARY_DIR}/sampan-io.pc" DESTINATION "${pc_dir}")
# Like its archive, only if that has been built.
install(CODE "if(EXISTS [[$<TARGET_FILE:sampan_compiled>]])
  cmake_path(APPEND CMAKE_INSTALL_PREFIX [[${pc_dir}]] OUTPUT_VARIABLE sampan_pc_dir)
  file(INSTALL [[${PROJECT_BINARY_DIR}/sampan-compiled.pc]] DESTINATION \"\${sampan_pc_dir}\")
endif()")
