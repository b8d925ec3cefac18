#!/usr/bin/env bash
# Usage: wheel.sh FOLDER [PIP OPTION...]
# Builds archload's manylinux wheel into FOLDER, with the notices of all that it bundles, and audits
# it with the command inside it. PYTHON needs scripts/requirements-test.txt. TARGET_PYTHON names
# another Python to build for, SOURCE another folder to build from, and PLATFORM_TAG the tag.
set -euo pipefail
output=$(realpath -m "${1:?name the folder for the wheel}")
shift
cd "$(dirname "${BASH_SOURCE[0]}")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
# auditwheel runs patchelf from there.
PATH=$("$python" -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Compiled in, so that no file in the wheel shows them.
HEADERS=(CLI/App.hpp boost/dll.hpp fmt/core.h lz4.h nlohmann/json.hpp openssl/evp.h toml.hpp
  xxhash.h zip.h zlib.h zstd.h)

fail() {
  echo "wheel.sh: $*" >&2
  exit 1
}

# Prints the notice of the Debian package that holds a file, which may be a glob.
notice_of() {
  local package
  package=$(dpkg-query --search "$1" | sed -n '1s/[:,].*//p') ||
    fail "no Debian package holds $1, so its notice is unknown."
  printf '\n======== %s ========\n\n' "$package"
  cat "/usr/share/doc/$package/copyright"
}

write_notices() {
  local tree=$1 notices=$2 file name
  echo "archload holds copies of, or code compiled from, the following works." >"$notices"
  for file in "$tree"/archload.libs/*; do
    [[ -f $file ]] || continue
    name=$(basename "$file")
    notice_of "*/${name%-*}.so.*" >>"$notices"
  done
  for file in "${HEADERS[@]}"; do notice_of "/usr/include/$file" >>"$notices"; done
  {
    printf '\n======== nanobind ========\n\n'
    "$python" -c 'from importlib.metadata import files
print(next(file for file in files("nanobind") if file.name == "LICENSE").read_text())'
    printf '\n======== robin-map, in nanobind ========\n\n'
    sed '/\*\//q' "$("$python" -m nanobind --include_dir)/../ext/robin_map/include/tsl/robin_map.h"
    printf '\n======== DLPack ========\n\n'
    echo "Copyright (c) 2017 by Contributors, under /usr/share/common-licenses/Apache-2.0"
    printf '\n======== NVIDIA CUDA runtime ========\n\n'
    echo "Plugins with device code hold NVIDIA's CUDA runtime, linked statically. It is distributed"
    echo "under the CUDA Toolkit's licence agreement: https://docs.nvidia.com/cuda/eula/"
  } >>"$notices"
  # Debian's notices refer to the common licences, and do not repeat them.
  for file in $(grep -oE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$notices" | sort -u); do
    [[ ! -f $file ]] || printf '\n======== %s ========\n\n%s\n' "$file" "$(<"$file")" >>"$notices"
  done
}

command -v dpkg-query >/dev/null ||
  fail "the notices come from Debian's packages, so build the wheel on Debian or Ubuntu."
"${TARGET_PYTHON:-$python}" -m pip wheel --disable-pip-version-check --no-deps --no-build-isolation \
  -w "$work/built" "$@" "${SOURCE:-.}"
"$python" -m auditwheel repair --only-plat -w "$work/repaired" "$work"/built/*.whl
# auditwheel's --plat knows only this machine's processor. The audit below checks the tag.
[[ -z ${PLATFORM_TAG:-} ]] ||
  "$python" -m wheel tags --remove --platform-tag "$PLATFORM_TAG" "$work"/repaired/*.whl
"$python" -m wheel unpack -d "$work/unpacked" "$work"/repaired/*.whl
tree=$(echo "$work"/unpacked/*)
licences=$(echo "$tree"/*.dist-info)/licenses
mkdir -p "$licences" "$work/packed"
write_notices "$tree" "$licences/THIRD-PARTY-NOTICES.txt"
"$python" -m wheel pack -d "$work/packed" "$tree"

wheel=$(echo "$work"/packed/*.whl)
required=cpu
if [[ -d $tree/archload/lib/archload/sm100 ]]; then required+=,sm80,sm90,sm100,sm120; fi
"$tree/archload/bin/archload" audit "$wheel" --require "$required"
mkdir -p "$output"
mv "$wheel" "$output"
echo "Wrote $output/$(basename "$wheel")"
