# shellcheck shell=bash
# macOS on Apple silicon: Zig's Clang compiles and links. Nothing here can run the result.
# shellcheck source=scripts/lib/ports/cross.sh
source scripts/lib/ports/cross.sh

# stub_library NAME INSTALLED_NAME SYMBOL...: stands for a library of macOS in the link. Zig has only libSystem's.
stub_library() {
  local symbols=("${@:3}") IFS=,
  printf '%s\n' '--- !tapi-tbd' 'tbd-version: 4' 'targets: [ arm64-macos ]' "install-name: '/usr/lib/$2'" 'exports:' \
    '  - targets: [ arm64-macos ]' "    symbols: [ ${symbols[*]/#/_} ]" ... >"$PORT_PREFIX/lib/lib$1.tbd"
}

# wrap_zig TOOL ARGUMENT...: CMake and ccache want a program. It is written once, since ccache looks at its date.
wrap_zig() {
  local file=$PORT_PREFIX/bin/zig-$1 text
  text=$(printf '#!/bin/sh\n# %s\nexec "%s" -m ziglang %s "$@"' "$(tail -1 requirements/zig.txt)" \
    "$(python_env zig)/bin/python" "$*")
  [[ -f $file && $(<"$file") == "$text" ]] || printf '%s\n' "$text" >"$file"
  chmod +x "$file"
}

prepare_macos() {
  local zlib
  require_packages binutils file g++
  require_python_env zig
  export ZIG_GLOBAL_CACHE_DIR=$SAMPAN_CACHE/zig-cache ZIG_LOCAL_CACHE_DIR=$SAMPAN_CACHE/zig-cache
  borrow_headers nlohmann zlib.h zconf.h
  mkdir -p "$PORT_PREFIX"/{bin,lib}
  mapfile -t zlib < <(nm -gj --defined-only "$(g++ -print-file-name=libz.a)" | grep -x '[a-z][A-Za-z0-9_]*')
  stub_library z libz.1.dylib "${zlib[@]}"
  stub_library iconv libiconv.2.dylib iconv iconv_open iconv_close
  # Unoptimised, Zig would add debug information and a sanitizer.
  wrap_zig c++ -target aarch64-macos -g0 -fno-sanitize=undefined
  wrap_zig ar
  wrap_zig ranlib
}

expect_macos_programs() {
  local program
  for program in "$@"; do
    [[ $(file -b "$program") == "Mach-O 64-bit arm64 executable"* ]] || die "$program is not for Apple silicon"
    say "built, and not run: $program"
  done
}

check_port() {
  local bin=$PORT_PREFIX/bin
  prepare_macos
  CCACHE_COMPILERTYPE=clang CCACHE_COMPILERCHECK=content ccache "$bin/zig-c++" "${PORT_FLAGS[@]}" -O0 \
    -c tests/ports/main.cpp -o "$PORT_BUILD/main.o"
  "$bin/zig-c++" "$PORT_BUILD/main.o" -L"$PORT_PREFIX/lib" -lz -liconv -o "$PORT_BUILD/main"
  expect_macos_programs "$PORT_BUILD/main"
  if [[ $1 == quick ]]; then return; fi

  build_ported_tests -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_CXX_COMPILER="$bin/zig-c++" \
    -DCMAKE_AR="$bin/zig-ar" -DCMAKE_RANLIB="$bin/zig-ranlib" -DCMAKE_EXE_LINKER_FLAGS="-L$PORT_PREFIX/lib" \
    -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY \
    -DZLIB_LIBRARY="$PORT_PREFIX/lib/libz.tbd" -DZLIB_INCLUDE_DIR="$PORT_PREFIX/include"
  expect_macos_programs "$PORT_BUILD"/tests/bin/sampan_*_tests
}
