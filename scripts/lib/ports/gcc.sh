# shellcheck shell=bash
# The newest GCC, with the newest versions of Sampan's dependencies, all from conda-forge.
# shellcheck source=scripts/lib/ports/newest.sh
source scripts/lib/ports/newest.sh

GCC_PACKAGES=(gxx=16 catch2 cli11 dlpack libboost-devel libjpeg-turbo libpng libtiff libwebp nlohmann_json openssl=4
  pugixml yaml-cpp zlib)
# Apart from the rest, because they would hold OpenSSL back at version 3.
CMAKE_PACKAGES=(cmake libcurl)

export CXX=$SAMPAN_CACHE/gcc/bin/g++ CXXFLAGS='' LDFLAGS=''
# Debian's headers must not meet this compiler's C library. Python has loaded its own libstdc++ before any module.
GCC_SETTINGS=("-DCMAKE_PREFIX_PATH=$SAMPAN_CACHE/gcc;$SAMPAN_CACHE/cmake" "-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local"
  -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DCMAKE_MODULE_LINKER_FLAGS=-static-libstdc++)

# require_conda_env NAME PACKAGE...: in $SAMPAN_CACHE/NAME. The list is written last, in case the install breaks.
require_conda_env() {
  local env=$SAMPAN_CACHE/$1 packages=("${@:2}")
  [[ -f $env/installed.txt && $(<"$env/installed.txt") == "${packages[*]}" ]] && return 0
  command -v micromamba >/dev/null ||
    die "the newest GCC is installed with micromamba, which is not on the PATH. It is one file: take bin/micromamba" \
      "from conda-forge's package of that name, or run: conda install --channel conda-forge micromamba"
  say "Installing with micromamba into $env: ${packages[*]}"
  rm -rf "$env"
  micromamba create --quiet --yes --prefix "$env" --override-channels --channel conda-forge "${packages[@]}" >&2 ||
    die "could not install: ${packages[*]}"
  printf '%s\n' "${packages[*]}" >"$env/installed.txt"
}

check_port() {
  require_conda_env gcc "${GCC_PACKAGES[@]}"
  check_small_program
  if [[ $1 == quick ]]; then return; fi

  require_conda_env cmake "${CMAKE_PACKAGES[@]}"
  # Not the whole folder: it has other programs, such as openssl, that would hide the system's.
  mkdir -p "$PORT_BUILD/bin"
  ln -sf "$SAMPAN_CACHE"/cmake/bin/{cmake,ctest} "$PORT_BUILD/bin"
  PATH=$PWD/$PORT_BUILD/bin:$PATH check_suites "${GCC_SETTINGS[@]}"
}
