include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(SAMPAN_SUMMARY "Header-only C++20 library for training neural networks")
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/sampan")

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/sampan" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/sampan")

# As sources, because the project that links them chooses the toolkit and the GPU.
install(DIRECTORY "${PROJECT_SOURCE_DIR}/src/cuda" DESTINATION "${package_dir}")

# One export per target, so that the package defines only those that are usable where it is found.
# OPTIONAL lets the headers be installed with nothing built.
list(TRANSFORM SAMPAN_PARTS PREPEND compiled_ OUTPUT_VARIABLE parts)
foreach(name sampan io text vision compiled cuda pserver mpi nccl ${parts})
  install(TARGETS sampan_${name} EXPORT sampan-${name}-target OPTIONAL INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT sampan-${name}-target NAMESPACE sampan:: DESTINATION "${package_dir}")
endforeach()

configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/sampanConfig.cmake.in" sampanConfig.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_LIBDIR)
file(GENERATE OUTPUT "${PROJECT_BINARY_DIR}/sampan-features.cmake"
  CONTENT "set(_sampan_archive_features \"$<TARGET_PROPERTY:sampan_dep_optional,SAMPAN_FEATURES>\")\n")
write_basic_package_version_file(sampanConfigVersion.cmake VERSION ${SAMPAN_VERSION} COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/sampanConfig.cmake" "${PROJECT_BINARY_DIR}/sampanConfigVersion.cmake"
  "${PROJECT_BINARY_DIR}/sampan-features.cmake" "${CMAKE_CURRENT_LIST_DIR}/SampanOptional.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/SampanParts.cmake" "${CMAKE_CURRENT_LIST_DIR}/SampanCuda.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/SampanBuildType.cmake" DESTINATION "${package_dir}")

include("${CMAKE_CURRENT_LIST_DIR}/PkgConfig.cmake")
