#!/usr/bin/env bash
# dependencies.sh FOLDER: what a build for Windows needs, other than Debian's packages.
#   conda/   CPython with its packages, and the prebuilt lz4, zstd and OpenSSL
#   prefix/  the headers, and the libraries that are built here
#   dlls/    what archload.exe needs beside it
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
toolchain=$here/../../cmake/MinGW.cmake
deps=$1

install_python() {
  rm -rf "$deps/conda" "$deps/dlls"
  CONDA_OVERRIDE_WIN=10 micromamba create --yes --quiet --no-pyc --platform win-64 \
    --prefix "$deps/conda" --override-channels --channel conda-forge python=3.12 lz4-c zstd openssl
  mkdir "$deps/dlls"
  cp "$deps"/conda/Library/bin/{lz4,zstd,libcrypto-3-x64,vcruntime140}.dll "$deps/dlls"
  python3 -m pip install --quiet --disable-pip-version-check --no-compile --only-binary :all: \
    --platform win_amd64 --python-version 3.12 --target "$deps/conda/Lib/site-packages" \
    --requirement "$here/requirements.txt"
}

# With lists of its own, as the machine's seldom name source packages.
download_sources() {
  local list
  mkdir -p apt/{parts,lists/partial}
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
    [[ -f $list ]] || continue
    sed -E 's/^(Types: )?deb( |$)/\1deb-src\2/' "$list" >"apt/parts/${list##*/}"
  done
  local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/apt/parts"
    -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" source --download-only fmtlib libzip \
    "$(dpkg-query --show --showformat '${source:Package}' "$(boost_package)")"
  mkdir boost fmt libzip
  tar -xf boost*.orig.tar.?z -C boost --strip-components 1 --wildcards '*/libs/filesystem/src'
  tar -xf fmtlib*.orig.tar.?z -C fmt --strip-components 1
  tar -xf libzip*.orig.tar.?z -C libzip --strip-components 1
}

boost_package() {
  dpkg-query --search /usr/include/boost/version.hpp | cut -d: -f1
}

# cross_build SOURCE_FOLDER BUILD_FOLDER CMAKE_OPTION...
cross_build() {
  cmake -S "$1" -B "$2" -G Ninja -Wno-dev --no-warn-unused-cli --log-level=ERROR \
    --toolchain "$toolchain" -DARCHLOAD_WINDOWS_DEPS="$deps" \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX="$deps/prefix" "${@:3}"
  cmake --build "$2" --target install
}

build_libraries() {
  rm -rf "$deps/prefix" "$deps/sources"
  mkdir -p "$deps"/{sources,prefix/include,prefix/share/cmake}
  # /usr/include itself would put glibc's headers before MinGW's.
  ln -s /usr/include/{boost,CLI,nlohmann,toml*,xxhash.h} "$deps/prefix/include"
  cp -r /usr/share/cmake/{CLI11,nlohmann_json} "$deps/prefix/share/cmake"
  sed -E '/<(features|bits\/auxv).h>|^__(BEGIN|END)_DECLS/d' /usr/include/elf.h >"$deps/prefix/include/elf.h"

  cd "$deps/sources"
  download_sources
  cross_build "$here" build -DSOURCES="$PWD"
  cross_build libzip build-libzip -DBUILD_{SHARED_LIBS,TOOLS,REGRESS,EXAMPLES,DOC}=OFF \
    -DENABLE_{COMMONCRYPTO,GNUTLS,MBEDTLS,OPENSSL,WINDOWS_CRYPTO,BZIP2,LZMA,ZSTD}=OFF
  # The command links libzip by its file alone, so that file holds zlib too.
  x86_64-w64-mingw32-ar -M <<TEXT
open ../prefix/lib/libzip.a
addlib /usr/x86_64-w64-mingw32/lib/libz.a
save
TEXT
  cd "$deps"
  rm -r sources
}

# once STEP FILE...: runs the step again only when it or the files change.
once() {
  local step=$1 recipe
  shift
  recipe=$(cat <(declare -f "$step") "$@" | sha256sum)
  [[ -f $deps/$step.done && $(<"$deps/$step.done") == "$recipe" ]] && return
  echo "Preparing for Windows: $step, logged in $deps/$step.log"
  rm -f "$deps/$step.done"
  "$step" >"$deps/$step.log"
  echo "$recipe" >"$deps/$step.done"
}

mkdir -p "$deps"
# One mostly downloads while the other compiles.
once install_python "$here/requirements.txt" &
once build_libraries "$here/CMakeLists.txt"
wait $!
