#!/usr/bin/env bash
# Usage: check.sh WAY BUILD_DIR
# Copies the consumer project out of the checkout and builds it against Sampan in one of the ways below.
set -euo pipefail

way=$1
sampan_build=$2
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export CXX=${CXX:-g++}
# CTest already runs one test on each core; and a user's own flags would read as leaked ones.
export CMAKE_BUILD_PARALLEL_LEVEL=1
unset CXXFLAGS CMAKE_BUILD_TYPE CMAKE_GENERATOR

work=$(mktemp -d "${TMPDIR:-/tmp}/sampan consumer.XXXXXX")
trap 'rm -rf "$work"' EXIT
cp -R "$root/tests/packaging/consumer" "$work"
cd "$work"

# Every path that a compiler sees is inside the work folder, so that ccache knows it in the next run, from any checkout.
ln -s "$root" sampan
checkout=$work/sampan
ccache=$(command -v ccache || true)
export CMAKE_CXX_COMPILER_LAUNCHER=$ccache CCACHE_BASEDIR=$work CCACHE_DEPEND=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_ctime,include_file_mtime

without_io_dependencies=(-DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)

fail() {
  echo "FAILED: $*"
  exit 1
}

skip() {
  echo "skipped: $*"
  exit 77
}

# refused TEXT COMMAND...: the command must fail, and say TEXT.
refused() {
  local text=$1 output
  shift
  if output=$("$@" 2>&1); then fail "this should have been refused: $*"; fi
  [[ $output == *"$text"* ]] || fail "the refusal does not say '$text': $output"
}

configure() {
  rm -rf build
  cmake -S consumer -B build --no-warn-unused-cli -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@"
}

# compile NAME FLAG...: makes NAME.o from the consumer's NAME.cpp, without CMake.
compile() {
  ${ccache:+"$ccache"} "$CXX" -std=c++20 "${@:2}" -MD -c "consumer/$1.cpp" -o "$1.o"
}

# What GuestChecks.cmake cannot see until the parent has been generated.
check_parent_is_untouched() {
  local flags
  [[ $(ctest --test-dir build --show-only) == *"Total Tests: 0"* ]] || fail "the parent gained tests"
  flags=$(grep '"command".*/main\.cpp' build/compile_commands.json)
  if grep -E ' -(W|O|m|g|D|f[^v])' <<<"$flags"; then fail "the parent gained flags"; fi
  cmake --install build --prefix "$work/parent"
  [[ ! -e parent ]] || fail "the parent gained install rules"
}

check_only_one_half_is_compiled() {
  local flags
  flags=$(grep '"command".*/compiled_half\.cpp' build/compile_commands.json)
  [[ $flags == *-DSAMPAN_COMPILED_IO*cmake_pch* ]] || fail "sampan::compiled left sampan::io's bodies in: $flags"
  flags=$(grep '"command".*/header_only_half\.cpp' build/compile_commands.json)
  [[ $flags != *SAMPAN_COMPILED* && $flags != *cmake_pch* ]] || fail "sampan::compiled reached another target: $flags"
}

way_include_path() {
  compile plugin -I sampan/include -fPIC
  compile main -I sampan/include
  compile train -I sampan/include
  if grep -E 'nlohmann|zlib\.h' train.d; then fail "sampan.hpp needs more than the standard library"; fi
  "$CXX" -shared plugin.o -o libplugin.so
  "$CXX" main.o train.o ./libplugin.so -o app
  ./app
}

# Leaves the package's files in prefix/, which is not where they were made for: a package must not remember that.
unpack_packages() {
  cpack --config "$sampan_build/CPackConfig.cmake" -B "$work/packages"
  mkdir prefix
  tar -C prefix --strip-components=1 -xf packages/sampan-*.tar.gz
  if ! command -v dpkg-shlibdeps >/dev/null; then
    lacking+=(dpkg-dev)
    return
  fi
  local deb=(packages/libsampan-dev_*.deb) depends
  dpkg -x "${deb[0]}" deb
  diff --recursive --brief prefix deb/usr || fail "the archive and the .deb hold different files"
  depends=$(dpkg --field "${deb[0]}" Depends)
  [[ $depends == *nlohmann-json3-dev*zlib1g-dev*libstdc++6* ]] || fail "the .deb depends only on: $depends"
  # This also parses each list, as dpkg will.
  dpkg-checkbuilddeps -I -d "$depends" /dev/null || fail "the .deb could not be installed where it was built"
  rm -r prefix
  mv deb/usr prefix
}

# pkg_config ARGUMENT...: leaves its answer in `answer`, split as a Makefile's shell would split it.
pkg_config() {
  local files=(prefix/lib*/{,*/}pkgconfig) printed
  printed=$(IFS=: && PKG_CONFIG_PATH="${files[*]/#/$work/}" pkg-config "$@")
  eval "answer=($printed)"
}

check_pkg_config() {
  local answer
  pkg_config --cflags sampan-compiled
  compile train "${answer[@]}"
  pkg_config --libs sampan-compiled
  "$CXX" build/CMakeFiles/app.dir/main.cpp.o train.o build/libplugin.so "${answer[@]}" -o app
  LD_LIBRARY_PATH=build ./app

  # No library is linked here that would have the symbols exported anyway.
  pkg_config --cflags sampan-io
  compile io_user "${answer[@]}"
  pkg_config --libs sampan-io sampan-compiled
  "$CXX" io_user.o train.o "${answer[@]}" -o io_user
  ./io_user
  [[ $(nm --dynamic --defined-only io_user) == *sampan_shared* ]] || fail "a plug-in would not find the context"
}

way_installed() {
  local lacking=()
  unpack_packages
  local package=-DCMAKE_PREFIX_PATH=$work/prefix

  configure "$package" "-DWANTED_COMPONENTS=io;compiled" -DWANTED_VERSION=0.1
  cmake --build build --target app io_user mixed
  build/app
  build/io_user
  build/mixed
  check_only_one_half_is_compiled
  if command -v pkg-config >/dev/null; then check_pkg_config; else lacking+=(pkg-config); fi

  configure "$package" "${without_io_dependencies[@]}"
  refused nlohmann-json3-dev configure "$package" "${without_io_dependencies[@]}" -DWANTED_COMPONENTS=io
  refused 'version "99"' configure "$package" -DWANTED_VERSION=99
  ((${#lacking[@]} == 0)) || skip "the rest passed, but this system has no ${lacking[*]}"
}

way_fetch_content() {
  command -v git >/dev/null || skip "git is not installed"
  # A snapshot, so that uncommitted changes are tested too.
  mkdir snapshot
  tar -C "$root" --exclude=./.git --exclude=./build -cf - . | tar -C snapshot --no-same-owner -xf -
  git -C snapshot init --quiet --initial-branch=main
  git -C snapshot add --all
  git -C snapshot -c user.name=test -c user.email=test@example.invalid -c commit.gpgSign=false \
    commit --quiet --no-verify --message=Snapshot

  configure "-DSAMPAN_URL=file://$work/snapshot" -DSAMPAN_DOWNLOAD=OFF "${without_io_dependencies[@]}"
  check_parent_is_untouched
  cmake --build build
  build/app
  [[ -z $(find build -name 'libsampan*') ]] || fail "sampan::compiled was built though nothing links it"
  refused "Sampan needs" cmake --build build --target io_user

  cp -R "$root/examples/starter" .
  refused SAMPAN_URL cmake -S starter -B starter/build
  cmake -S starter -B starter/build "-DSAMPAN_URL=$work/snapshot" -DSAMPAN_COMPILED_OPTIMIZATION=-O0 \
    -DCMAKE_UNITY_BUILD=ON "${without_io_dependencies[@]}"
  cmake --build starter/build
  [[ $(starter/build/starter) =~ ^accuracy\ (0\.9|1) ]] || fail "the starter project learnt nothing"
}

way_subdirectory() {
  configure "-DSAMPAN_FOLDER=$checkout"
  check_parent_is_untouched
  if grep -E '^_?(MPI|OPENSSL|Boost)' build/CMakeCache.txt; then fail "it searched for what nothing links"; fi
  cmake --build build --target io_user
  build/io_user
  [[ -z $(find build -name 'libsampan*') ]] || fail "an archive was built though nothing links sampan::compiled"

  configure "-DSAMPAN_FOLDER=$checkout" -DSAMPAN_CUDA=OFF -DWANTED_COMPONENTS=compiled
  check_only_one_half_is_compiled
}

# Installed and vendored, each with the dependencies and without.
way_jobs() {
  cmake --install "$sampan_build" --prefix "$work/prefix" >/dev/null
  local package=(-DCMAKE_PREFIX_PATH="$work/prefix" "-DWANTED_COMPONENTS=pserver;mpi")
  local vendored=("-DSAMPAN_FOLDER=$checkout" -DSAMPAN_CUDA=OFF "-DWANTED_COMPONENTS=pserver;mpi;nccl")
  local without=(-DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON)
  refused libboost1.81-dev configure "${package[@]}" "${without[@]}"
  refused libopenmpi-dev configure "${package[@]}" "${without[@]}"
  configure "${package[@]}"
  cmake --build build --target pserver_user mpi_user
  build/mpi_user
  [[ $(prefix/bin/sampan_launch --servers 1 -- build/pserver_user) == *"[server 0] serves"* ]] || fail "no job ran"

  configure "${vendored[@]}"
  cmake --build build --target pserver_user mpi_user
  if grep -E '^(MPI|OPENSSL|Boost)[^:]*:[^I]' build/CMakeCache.txt; then fail "the parent gained cache settings"; fi
  configure "${vendored[@]}" "${without[@]}"
  refused libboost1.81-dev cmake --build build --target pserver_user
  refused libopenmpi-dev cmake --build build --target mpi_user
  refused "needs CUDA" cmake --build build --target nccl_user
}

way_detector() {
  cmake --install "$sampan_build" --prefix "$work/prefix" >/dev/null
  local package=(-DCMAKE_PREFIX_PATH="$work/prefix" -DWANTED_COMPONENTS=vision)
  refused libpugixml-dev configure "${package[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_pugixml=ON
  local way flags without=(-DCMAKE_DISABLE_FIND_PACKAGE_{WebP,TIFF,Stb,yaml-cpp}"=ON")
  for way in "${package[0]}" "-DSAMPAN_FOLDER=$checkout"; do
    configure "$way" -DWANTED_COMPONENTS=vision -DSAMPAN_CUDA=OFF "${without[@]}"
    flags=$(grep '"command".*/detector_user\.cpp' build/compile_commands.json)
    [[ $flags != *SAMPAN_WITH_* ]] || fail "an optional library could not be left out: $flags"
    if grep -E 'webp|tiff|yaml' build/CMakeFiles/detector_user.dir/link.txt; then fail "it is still linked"; fi
  done
  configure "${package[@]}" -DCMAKE_CXX_FLAGS="-O1 -fsanitize=thread"
  flags=$(grep '"command".*/detector_user\.cpp' build/compile_commands.json)
  [[ ! -e /usr/include/webp/demux.h || $flags == *-DSAMPAN_WITH_WEBP* ]] || fail "libwebp was not found: $flags"
  cmake --build build --target detector_user
  # With no data, the example trains on generated scenes, and then runs --task=infer on new ones.
  "$sampan_build/bin/mobilenet_ssd_cpu" --use_gpu=false --num_passes=2 --confs_threshold=0.01
  TSAN_OPTIONS=halt_on_error=1 build/detector_user ssd_demo/model/best_model ssd_demo/detections/detections.json
}

# With the settings of Sampan's own build, so that ccache has the kernels already.
way_cuda() {
  local settings=(-C "$sampan_build/tests/cuda_settings.cmake")
  local outcome='^(trained on a GPU|nothing ran on a GPU: (no NVIDIA driver|the NVIDIA driver is there))'

  configure "${settings[@]}" "-DSAMPAN_FOLDER=$checkout" -DWANTED_COMPONENTS=cuda
  check_parent_is_untouched
  cmake --build build --target cuda_user
  [[ $(build/cuda_user) =~ $outcome ]] || fail "the vendored program neither trained nor said why not"

  cmake --install "$sampan_build" --prefix "$work/prefix" >/dev/null
  local package=("${settings[@]}" -DCMAKE_PREFIX_PATH="$work/prefix" -DWANTED_COMPONENTS=cuda)
  refused "nvcc was not found" configure "${package[@]}" -DCMAKE_CUDA_COMPILER="$work/absent"
  local targets=(cuda_user)
  if [[ -n ${SAMPAN_NCCL_LIBRARY:-} ]]; then
    package+=("-DWANTED_COMPONENTS=cuda;nccl")
    targets+=(nccl_user)
  fi
  configure "${package[@]}" -DWITH_OWN_POLICY=ON
  cmake --build build --target "${targets[@]}"
  [[ $(build/cuda_user) =~ $outcome ]] || fail "the program of both kinds of source neither trained nor said why not"
  [[ -z ${SAMPAN_NCCL_LIBRARY:-} ]] || build/nccl_user || fail "linking sampan::nccl does not give Replicas NCCL"

  # A .cu file needs none of the prebuilt kernels.
  local needed
  needed=$(nm --demangle --undefined-only build/CMakeFiles/cuda_user.dir/own_policy.cu.o)
  if grep sampan <<<"$needed"; then fail "a .cu file is not header-only"; fi
}

"way_$way"
