#!/usr/bin/env bash
# dependencies.sh FOLDER [--host-only]: what a build for glibc 2.28 needs. The folder is named for
# the processor, x86_64 or aarch64. --host-only leaves out what the command and Python need.
#   compiler/     GCC, with the headers and libraries of glibc 2.28
#   bin/          the same under their plain names
#   root/         the libraries that a program finds when it runs
#   cuda/         nvcc for this machine, with CUDA's runtime for that processor
#   prefix/       the other libraries, all static
#   python3.NN/   that processor's CPython, with what builds and tests the package
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
deps=$1
processor=${deps##*/}
platform=linux-${processor/x86_64/64}
tools=$deps/compiler/bin/$processor-conda-linux-gnu-
cmake_options=(--toolchain "$deps/toolchain.cmake" -DCMAKE_BUILD_TYPE=None
  -DCMAKE_{C,CXX}_FLAGS=-O2 -DCMAKE_POSITION_INDEPENDENT_CODE=ON)
source "$here/../libraries/steps.sh"

# from_conda FOLDER PACKAGE...
from_conda() {
  rm -rf "$1"
  CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --no-pyc \
    --override-channels --channel conda-forge --prefix "$@"
}

# from_pypi PROCESSOR FOLDER PYTHON_VERSION REQUIREMENT...
from_pypi() {
  "$here/../../.venv/bin/uv" pip install --quiet --python "$here/../../.venv/bin/python" \
    --only-binary :all: --python-platform "$1-manylinux_2_28" --target "$2" --python-version "${@:3}"
}

install_compiler() {
  from_conda "$deps/compiler" "gxx_impl_$platform=15" "sysroot_$platform=2.28"
  local name own=("$deps/compiler/lib/gcc/$processor"-*/*)
  # It would write its own folder into every file that it links.
  sed -i 's/%{!static:-rpath [^}]*}//' "$own/specs"
  rm -rf "$deps"/{bin,root}
  mkdir -p "$deps"/{bin,root/lib,root/lib64,root/sbin}
  for name in gcc g++ c++ cc ar objcopy strip; do ln -s "$tools$name" "$deps/bin/$name"; done
  cp -a "$deps/compiler/$processor"-*/sysroot/lib64/*.so* "$deps/root/lib64"
  cp "$deps/compiler/$processor"-*/sysroot/sbin/ldconfig "$deps/root/sbin"
  cp "$own"/{libgcc_s.so.1,libstdc++.so.6} "$deps/root/lib64"
  ln -sr "$deps"/root/lib64/ld-linux* "$deps/root/lib"
  # The loader counts on zeros in the rest of its last page. With 64 kB pages, qemu leaves there
  # whatever follows in the file.
  local loader=("$deps"/root/lib64/ld-2*.so) start size
  read -r _ start _ _ size _ < <(readelf -lW "$loader" | grep LOAD | tail -n 1)
  truncate --size $((start + size)) "$loader"
  truncate --size +64K "$loader"
}

install_cuda() {
  rm -rf "$deps"/cuda{,-wheels}
  from_pypi "$(uname -m)" "$deps/cuda-wheels" 3.12 --no-deps \
    nvidia-{cuda-nvcc,cuda-crt,nvvm}==13.0.88 nvidia-cuda-cccl==13.0.85
  from_pypi "$processor" "$deps/cuda-wheels" 3.12 --no-deps nvidia-cuda-runtime==13.0.96
  ln -s cuda-wheels/nvidia/cu13 "$deps/cuda"
  # What a toolkit has, and the wheels lack.
  ln -s lib "$deps/cuda/lib64"
  ln -s libcudart.so.13 "$deps/cuda/lib/libcudart.so"
}

build_host_libraries() {
  enter_workshop
  build_cxx_libraries
}

build_command_libraries() {
  enter_workshop
  local jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  from_conda "$PWD/zlib" --platform "$platform" zlib
  cp zlib/include/z{lib,conf}.h "$deps/prefix/include"
  cp zlib/lib/libz.a "$deps/prefix/lib"
  build_libzip "${tools}ar" "$deps/prefix/lib/libz.a"
  unpack_source lz4 lz4
  build_with_cmake lz4/build/cmake -D{BUILD_SHARED_LIBS,LZ4_BUILD_CLI,LZ4_BUILD_LEGACY_LZ4C}=OFF
  unpack_source zstd libzstd
  build_with_cmake zstd/build/cmake -DZSTD_{BUILD_SHARED,BUILD_PROGRAMS,LEGACY_SUPPORT}=OFF
  # For SHA-256 alone, which is in assembly. It must read no settings and load no modules of a
  # machine whose OpenSSL is another.
  unpack_source openssl openssl
  cd openssl
  ./Configure "linux-$processor" --cross-compile-prefix="$tools" CC=gcc CFLAGS=-O0 \
    no-{shared,module,dso,engine,autoload-config,legacy,deprecated,tests,sock,ec,dh,dsa,cms,cmp,ocsp,ts,ct}
  make -j "$jobs" build_generated
  make -j "$jobs" libcrypto.a
  cp libcrypto.a "$deps/prefix/lib"
  cp -r include/openssl "$deps/prefix/include"
}

install_pythons() {
  local version
  for version in 3.10 3.11 3.12; do
    from_conda "$deps/python$version" --platform "$platform" "python=$version"
    from_pypi "$processor" "$deps/python$version/lib/python$version/site-packages" "$version" \
      --requirement "$here/../requirements-package.txt"
  done
}

mkdir -p "$deps"
recipe="set(ARCHLOAD_MANYLINUX_DEPS [[$deps]])
include([[$here/../../cmake/Manylinux.cmake]])"
# Written anew, it would make every build configure again.
cmp -s - "$deps/toolchain.cmake" <<<"$recipe" || echo "$recipe" >"$deps/toolchain.cmake"
once install_cuda &
once install_compiler
once build_host_libraries "$libraries"/*
wait $!
if [[ ${2:-} != --host-only ]]; then
  once install_pythons "$here/../requirements-package.txt" &
  once build_command_libraries "$libraries"/*
  wait $!
fi
