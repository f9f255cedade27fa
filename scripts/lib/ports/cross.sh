# shellcheck shell=bash
# What the builds for other systems share.

# The folders of tests/ for the parts that are ported.
PORTED_TESTS=(core io text data optim engine)
# Header-only packages, apart from /usr/include, which also has the C library of Linux.
PORT_PREFIX=$SAMPAN_ROOT/$PORT_BUILD/prefix
# shellcheck disable=SC2034
PORT_FLAGS=(-std=c++20 -Wall -Wextra -Wpedantic -Wshadow -Werror -Iinclude -isystem "$PORT_BUILD/prefix/include")

# borrow_headers NAME...: files or folders of /usr/include.
borrow_headers() {
  mkdir -p "$PORT_PREFIX/include"
  ln -sfn "${@/#//usr/include/}" "$PORT_PREFIX/include/"
}

# build_ported_tests CMAKE_ARGUMENT...: the kernel tests use the headers alone, and the others sampan::compiled.
build_ported_tests() {
  local folder targets=()
  require_packages catch2
  borrow_headers catch2
  mkdir -p "$PORT_PREFIX/share/cmake/Catch2"
  cp -pr /usr/share/cmake/nlohmann_json "$PORT_PREFIX/share/cmake/"
  # Debian's own file insists on a library that is built for Linux.
  printf '%s\n' 'add_library(Catch2::Catch2 INTERFACE IMPORTED)' \
    "target_include_directories(Catch2::Catch2 INTERFACE [[$PORT_PREFIX/include]])" \
    >"$PORT_PREFIX/share/cmake/Catch2/Catch2Config.cmake"
  for folder in "${PORTED_TESTS[@]}"; do targets+=("sampan_${folder}_tests"); done
  cmake -S . -B "$PORT_BUILD/tests" -G Ninja --no-warn-unused-cli --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=Check -DSAMPAN_COMPILED_OPTIMIZATION=-O0 -DSAMPAN_QUICK_BUILD=ON -DSAMPAN_TEST_ONLY=unit \
    -DSAMPAN_{BUILD_BENCHMARKS,BUILD_EXAMPLES,CUDA,DOWNLOAD,INSTALL}=OFF -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON \
    -DCMAKE_FIND_ROOT_PATH="$PORT_PREFIX" -DSAMPAN_WERROR=ON "$@" >/dev/null
  in_huge_pages cmake --build "$PORT_BUILD/tests" --target "${targets[@]}"
}
