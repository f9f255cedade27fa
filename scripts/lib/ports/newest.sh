# shellcheck shell=bash
# What the checks with the newest compilers share. The caller names its compiler in CXX, and its flags in CXXFLAGS and
# LDFLAGS, where CMake reads them too.

# The small program, with the headers alone. It is built as C++23, since the rest of CI builds C++20.
check_small_program() {
  local compile link
  read -ra compile <<<"${CXXFLAGS:-} -std=c++23 -Wall -Wextra -Wpedantic -Wshadow -Werror -Iinclude"
  read -ra link <<<"${CXXFLAGS:-} ${LDFLAGS:-} -pthread -lz"
  in_huge_pages ccache "$CXX" "${compile[@]}" -MD -c tests/ports/main.cpp -o "$PORT_BUILD/main.o"
  "$CXX" "$PORT_BUILD/main.o" "${link[@]}" -o "$PORT_BUILD/main"
  "$PORT_BUILD/main"
}

# configure_suite STANDARD CMAKE_ARGUMENT...: in $PORT_BUILD/STANDARD.
configure_suite() {
  local report
  report=$(cmake -S . -B "$PORT_BUILD/$1" -G Ninja -DCMAKE_CXX_STANDARD="$1" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DSAMPAN_{QUICK_BUILD,WERROR}=ON \
    -DSAMPAN_{BUILD_BENCHMARKS,CUDA,DOWNLOAD,INSTALL}=OFF "${@:2}")
  [[ $report != *"parameter servers are left out"* ]] || die "CMake found no Boost or no OpenSSL"
}

# check_suites CMAKE_ARGUMENT...: the examples and the CPU's tests, less those that start compilers of their own.
check_suites() {
  local standard
  for standard in 20 23; do
    configure_suite "$standard" "$@"
    stage "build C++$standard" in_huge_pages cmake --build "$PORT_BUILD/$standard" --target sampan_tests
    ctest --test-dir "$PORT_BUILD/$standard" --output-on-failure --no-tests=error --timeout 600 --no-label-summary \
      --label-exclude '^(compile_fail|packaging)$' --exclude-regex '^(docs|packaging)/'
  done
}
