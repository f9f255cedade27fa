# shellcheck shell=bash
# Windows: MinGW-w64 builds, and Wine runs.
#
# SAMPAN_WINDOWS_CHECKS chooses among the checks of a whole run, such as `speed` for windows_speed alone.
# shellcheck source=scripts/lib/ports/cross.sh
source scripts/lib/ports/cross.sh

MINGW=x86_64-w64-mingw32
# Binutils 2.40 takes minutes to read an unoptimised object, with its tens of thousands of sections.
LLVM=/usr/lib/llvm-16/bin
FAST_LINK=(-fno-use-linker-plugin "-B$PORT_PREFIX/bin")
WINE=/usr/lib/wine/wine64
# Wine takes the encoding of file names from the locale. It is to offer no installation of Mono or Gecko.
export WINEPREFIX=$SAMPAN_CACHE/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8

# for_windows SOURCE NAME FLAG... and for_linux: a user's plain command line, with the headers alone.
for_windows() {
  in_huge_pages ccache "$MINGW-g++-posix" "${PORT_FLAGS[@]}" "${@:3}" -c "$1" -o "$PORT_BUILD/$2.obj"
  "$MINGW-g++-posix" "$PORT_BUILD/$2.obj" "${@:3}" -static -lz -o "$PORT_BUILD/$2.exe"
}

for_linux() {
  in_huge_pages ccache g++ "${PORT_FLAGS[@]}" "${@:3}" -c "$1" -o "$PORT_BUILD/$2.o"
  g++ "$PORT_BUILD/$2.o" -pthread -lz -o "$PORT_BUILD/$2"
}

prepare_fast_link() {
  require_packages lld-16 llvm-16
  mkdir -p "$PORT_PREFIX/bin"
  # Debian's MinGW ignores -fuse-ld, so lld takes the place of the program that would start the linker.
  printf '#!/bin/sh\nexec %s "$@"\n' "$LLVM/ld.lld" >"$PORT_PREFIX/bin/collect2"
  chmod +x "$PORT_PREFIX/bin/collect2"
}

in_wine() { "$WINE" "$@" | tr -d '\r'; }

# The program includes windows.h first, macros and all.
windows_program() {
  for_windows tests/ports/main.cpp main -O2 -include windows.h
  tests/ports/aligned_moves.py "$MINGW" "$PORT_BUILD/main.exe"
  in_wine "$PORT_BUILD/main.exe"
}

windows_unoptimised() {
  prepare_fast_link
  for_windows tests/ports/main.cpp main_o0 -O0 -Wa,-mbig-obj "${FAST_LINK[@]}"
  tests/ports/aligned_moves.py "$MINGW" "$PORT_BUILD/main_o0.exe"
  in_wine "$PORT_BUILD/main_o0.exe"
}

windows_headers() {
  local order
  for order in -DWINDOWS_FIRST -UWINDOWS_FIRST; do
    "$MINGW-g++-posix" "${PORT_FLAGS[@]}" "$order" -fsyntax-only tests/ports/with_windows_h.cpp
  done
  [[ $(g++ -D_MSC_VER=1940 -Iinclude -E include/sampan/sampan.hpp 2>&1 >/dev/null | grep -m1 error) == *MinGW-w64* ]] ||
    die "MSVC's first error does not name the alternative"
}

windows_suites() {
  prepare_fast_link
  build_ported_tests -DCMAKE_TOOLCHAIN_FILE=cmake/toolchains/mingw-w64.cmake -DCMAKE_CXX_FLAGS=-O2 \
    -DCMAKE_AR="$LLVM/llvm-ar" -DCMAKE_RANLIB="$LLVM/llvm-ranlib" -DCMAKE_EXE_LINKER_FLAGS="-static ${FAST_LINK[*]}"
  tests/ports/aligned_moves.py "$MINGW" "$PORT_BUILD"/tests/bin/sampan_{engine,optim}_tests.exe
  SAMPAN_TEST_LAUNCHER=$WINE ctest --test-dir "$PORT_BUILD/tests" --output-on-failure --no-tests=error --timeout 600 \
    --no-label-summary -L "^($(IFS='|' && echo "${PORTED_TESTS[*]}"))\$"
}

# expect_run FIRST_STEP REPORT OTHER: the first report is of a run from that step, and ends with the other's weights.
expect_run() {
  say "$2"
  [[ $2 == "from step $1: "*" weights ${3##* }" ]] || die "expected a run from step $1 with the weights of: $3"
}

expect_loss() {
  local loss=${2#*loss }
  say "$1"
  [[ $1 == *": loss ${loss%%,*},"* ]] || die "expected the loss of: $2"
}

windows_resumes() {
  local runs=$PORT_BUILD/runs main=$PORT_BUILD/main moved run newest=() step tries=600
  for_windows tests/ports/main.cpp main -O2 -include windows.h
  for_linux tests/ports/main.cpp main -O0
  rm -rf "$runs"

  # It saves all the time, so the kill is likely to meet a save.
  "$WINE" "$main.exe" "$runs/killed" 1000000 &
  run=$!
  until compgen -G "$runs/killed/step-*[1-9]?.safetensors" >/dev/null || ((--tries == 0)); do sleep 0.1; done
  kill -KILL "$run"
  wait "$run" 2>/dev/null || true
  newest=("$runs"/killed/step-*.safetensors)
  step=$(basename "${newest[-1]}" .safetensors)
  step=$((10#${step#step-}))
  expect_run "$step" "$(in_wine "$main.exe" "$runs/killed" $((step + 30)))" \
    "$(in_wine "$main.exe" "$runs/unbroken" $((step + 30)))"

  # One run goes from Linux to Windows and back, and another stays on Linux. Each loads the very same weights,
  # but two builds round differently, so of the steps that follow only the loss is the same.
  moved=$("$main" "$runs/moved" 30)
  expect_run 30 "$(in_wine "$main.exe" "$runs/moved" 30)" "$moved"
  moved=$(in_wine "$main.exe" "$runs/moved" 60)
  expect_loss "$moved" "$("$main" "$runs/stayed" 60)"
  expect_run 60 "$("$main" "$runs/moved" 60)" "$moved"
  expect_loss "$("$main" "$runs/moved" 90)" "$("$main" "$runs/stayed" 90)"
}

# The rounds alternate and only the fastest counts, so that other work on the machine matters little.
windows_speed() {
  local round
  for_windows tests/ports/mlp_step.cpp mlp_step -O2
  for_linux tests/ports/mlp_step.cpp mlp_step -O2
  for ((round = 0; round < 9; ++round)); do
    echo "$("$PORT_BUILD/mlp_step") $(in_wine "$PORT_BUILD/mlp_step.exe")"
  done | awk 'NF != 2 { broken = 1 } NR == 1 || $1 < linux { linux = $1 } NR == 1 || $2 < wine { wine = $2 }
    END {
      printf "mlp step on one thread: Linux %d us, Wine %d us, %.2f times\n", linux, wine, wine / linux
      exit broken || wine > 1.2 * linux
    }'
}

check_port() {
  local check checks=${SAMPAN_WINDOWS_CHECKS:-program unoptimised headers resumes suites speed}
  if [[ $1 == quick ]]; then checks=program; fi
  require_packages g++ g++-mingw-w64-x86-64-posix libz-mingw-w64-dev python3 wine64
  borrow_headers nlohmann
  mkdir -p "$WINEPREFIX"
  for check in $checks; do stage "windows: $check" "windows_$check"; done
}
