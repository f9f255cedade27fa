# Run at build time by sampan_dependency(): unpacks the archive at URL into DESTINATION, or says what to install.
cmake_minimum_required(VERSION 3.21)

if(EXISTS "${DESTINATION}")
  return()
endif()

set(advice "Sampan needs ${PACKAGE}. Install it (Debian: apt-get install ${DEBIAN}) and run CMake again.")
if(ADVICE)
  set(advice "${ADVICE}")
endif()
if(NOT URL)
  message(FATAL_ERROR "${advice}")
endif()

message(STATUS "${PACKAGE} is not installed; downloading ${URL}")
set(archive "${DESTINATION}.archive")
file(DOWNLOAD "${URL}" "${archive}" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 30 TIMEOUT 300)
list(POP_FRONT status error_code reason)
if(error_code)
  message(FATAL_ERROR "${advice} The download failed: ${reason}.")
endif()

file(SHA256 "${archive}" actual)
if(NOT actual STREQUAL SHA256)
  message(FATAL_ERROR "${advice} The download's SHA-256 is ${actual}, not ${SHA256}.")
endif()

# Renamed last, so that an interrupted run is not taken for a finished one.
file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${DESTINATION}.partial")
file(RENAME "${DESTINATION}.partial" "${DESTINATION}")
file(REMOVE "${archive}")
