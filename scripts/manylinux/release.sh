#!/usr/bin/env bash
# release.sh OUTPUT SDIST DEPS: builds the wheels and the command for the processor of DEPS, from the
# sdist alone. Each goes into OUTPUT once it has worked in a root with glibc 2.28 and no compiler.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
output=$1 sdist=$2 deps=$3
processor=${deps##*/}
release=$(basename "$sdist" .tar.gz)
work=$deps/release
root=$work/root
rm -rf "$work"
mkdir -p "$work"/source "$root"/{dev,proc,tmp}
tar -xf "$sdist" -C "$work/source" --strip-components 1

inside_root() {
  unshare --map-root-user --mount sh -c 'mount --rbind /dev "$0/dev" && mount --rbind /proc "$0/proc" &&
    exec env -i unshare --root "$0" --wd /tmp "$@"' "$root" "$@"
}

build_wheel() {
  local python=$deps/python$1
  PLATFORM_TAG=manylinux_2_28_$processor SOURCE=$work/source TARGET_PYTHON=$python/bin/python \
    "$here/../wheel.sh" "$root/tmp/$1" -Cbuild-dir="$work/source/build" \
    -Ccmake.toolchain-file="$deps/toolchain.cmake" -Ccmake.define.ARCHLOAD_CUDA=ON \
    -Ccmake.define.Python_INCLUDE_DIR="$python/include/python$1"
}

# try_command WHEEL, while the root holds glibc and nothing else.
try_command() {
  local command=$release-linux-$processor
  cp -al "$deps"/root/* "$root"
  rm "$root"/lib64/lib{gcc_s,stdc++}.*
  "$here/../../.venv/bin/python" -m zipfile --extract "$root/$1" "$work/unpacked"
  install "$work/unpacked/archload/bin/archload" "$root/tmp/$command"
  inside_root "./$command" audit "$1" --require cpu,sm80,sm90,sm100,sm120
  inside_root "./$command" audit "$command"
  cp "$root/tmp/$command" "$work"/unpacked/*.dist-info/licenses/THIRD-PARTY-NOTICES.txt "$output"
}

# try_wheel WHEEL PYTHON_VERSION
try_wheel() {
  cp "$deps/root/lib64/libgcc_s.so.1" "$root/lib64"
  cp -al "$deps/python$2" "$root"
  inside_root "/python$2/bin/python" -m pip install --quiet --no-index --root-user-action ignore "$1"
  inside_root "/python$2/bin/archload" explain common_ops --gpu H100
  inside_root "/python$2/bin/python" -c 'import archload; archload.open("common_ops").load("cpu")'
  # NumPy needs this one, and archload must not.
  cp "$deps/root/lib64/libstdc++.so.6" "$root/lib64"
  inside_root "/python$2/bin/python" -c 'import archload, numpy
result = archload.ops.rmsnorm(numpy.full(2, 3, "f"), numpy.array([1, 2], "f"), eps=0)
assert list(result) == [1, 2], result'
  rm "$root/lib64/libstdc++.so.6"
  cp "$root/$1" "$output"
}

wheel_for() { (cd "$root" && echo "/tmp/$1/$(ls "tmp/$1")"); }

# The last one's wheel serves every later Python too.
versions=(3.10 3.11 3.12)
for version in "${versions[@]}"; do build_wheel "$version"; done
try_command "$(wheel_for 3.12)"
for version in "${versions[@]}"; do try_wheel "$(wheel_for "$version")" "$version"; done
rm -rf "$work"
