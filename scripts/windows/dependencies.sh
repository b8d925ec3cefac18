#!/usr/bin/env bash
# dependencies.sh FOLDER: what a build for Windows needs, other than Debian's packages.
#   conda/   CPython with its packages, and the prebuilt lz4, zstd and OpenSSL
#   prefix/  the headers, and the libraries that are built here
#   dlls/    what archload.exe needs beside it
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
deps=$1
cmake_options=(--toolchain "$here/../../cmake/MinGW.cmake" -DARCHLOAD_WINDOWS_DEPS="$deps"
  -DCMAKE_BUILD_TYPE=None)
source "$here/../libraries/steps.sh"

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

build_libraries() {
  rm -rf "$deps/prefix"
  enter_workshop
  build_cxx_libraries
  build_libzip x86_64-w64-mingw32-ar /usr/x86_64-w64-mingw32/lib/libz.a
  sed -E '/<(features|bits\/auxv).h>|^__(BEGIN|END)_DECLS/d' /usr/include/elf.h >"$deps/prefix/include/elf.h"
}

mkdir -p "$deps"
# One mostly downloads while the other compiles.
once install_python "$here/requirements.txt" &
once build_libraries "$libraries"/*
wait $!
