# shellcheck shell=bash
# The newest Clang of Debian 12, with libc++.
# shellcheck source=scripts/lib/ports/newest.sh
source scripts/lib/ports/newest.sh

CLANG_VERSION=22
# Debian 12 pairs these headers with the shared library of libc++ 19, which lacks from_chars for floats.
export CXX=clang++-$CLANG_VERSION CXXFLAGS=-stdlib=libc++ LDFLAGS=-static-libstdc++
# Debian builds it against libstdc++, whose strings are not libc++'s.
CLANG_SETTINGS=(-DCMAKE_DISABLE_FIND_PACKAGE_yaml-cpp=ON)

check_port() {
  require_packages "clang-$CLANG_VERSION" "libc++-$CLANG_VERSION-dev" "libc++abi-$CLANG_VERSION-dev"
  check_small_program
  if [[ $1 == quick ]]; then return; fi

  require_build_packages catch2 libdlpack-dev "${SAMPAN_JOB_PACKAGES[@]}"
  check_suites "${CLANG_SETTINGS[@]}"
}
