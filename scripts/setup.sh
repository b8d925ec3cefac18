# Installs what ./dev needs, or lists it. Sourced from the root of the checkout.

# group, Debian package, and a program, header or file that shows it is there.
PACKAGES='
build g++                     c++
build cmake                   cmake
build make                    make
build ninja-build             ninja
build libboost-filesystem-dev cmake:boost_filesystem
build libcli11-dev            CLI/App.hpp
build libfmt-dev              fmt/core.h
build libxxhash-dev           xxhash.h
build nlohmann-json3-dev      nlohmann/json.hpp
build libtoml11-dev           toml.hpp
build libzip-dev              zip.h
build liblz4-dev              lz4.h
build libzstd-dev             zstd.h
build libssl-dev              openssl/evp.h
test  git                     git
test  xz-utils                xz
test  libgtest-dev            gtest/gtest.h
test  libbenchmark-dev        benchmark/benchmark.h
test  pkgconf                 pkg-config
test  python3-dev             python-headers
test  lld                     ld.lld
test  gcc-aarch64-linux-gnu   aarch64-linux-gnu-gcc
test  libc6-dev-arm64-cross   /usr/aarch64-linux-gnu/include/link.h
test  qemu-user-static        qemu-aarch64-static
venv  python3-venv            python:ensurepip
fuzz  clang                   clang++
windows g++-mingw-w64-x86-64-posix x86_64-w64-mingw32-g++-posix
windows libz-mingw-w64-dev         /usr/x86_64-w64-mingw32/lib/libz.a
windows clang                      clang
windows lld                        lld-link
windows wine                       wine
windows wine64-preloader           /usr/lib/wine/wine64-preloader
'

is_present() {
  case $1 in
    /*) [[ -e $1 ]] ;;
    python:*) python3 -c "import ${1#*:}" ;;
    python-headers)
      [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]]
      ;;
    cmake:*)
      # Boost's headers are often there without this library.
      local prefix IFS=:
      for prefix in ${CMAKE_PREFIX_PATH:-} ${CONDA_PREFIX:-} /usr/local /usr; do
        compgen -G "$prefix/lib*/cmake/${1#*:}-*" || compgen -G "$prefix/lib/*/cmake/${1#*:}-*" ||
          continue
        return 0
      done
      return 1
      ;;
    *.h | *.hpp) "${CXX:-c++}" -E -x c++ - <<<$'#if !__has_include(<'"$1"$'>)\n#error\n#endif' ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

# need_packages GROUP...
need_packages() {
  local missing=() as_root=() group package sign
  while read -r group package sign; do
    if [[ -n $group && " $* " == *" $group "* ]] && ! is_present "$sign"; then
      missing+=("$package")
    fi
  done <<<"$PACKAGES"
  ((${#missing[@]} > 0)) || return 0

  ((EUID == 0)) || as_root=(sudo)
  if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
    echo "Install these, given by their Debian names, and run this again: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing missing packages with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Installs scripts/requirements-GROUP.txt into .venv, again whenever that file changes.
need_python_packages() {
  local requirements=scripts/requirements-$1.txt
  local listed
  listed=$(cat "$requirements" $(sed -n 's|^-r |scripts/|p' "$requirements"))
  cmp -s - ".venv/installed-$1" <<<"$listed" && return 0
  need_packages venv
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  echo "Installing $requirements into .venv"
  .venv/bin/pip install --quiet --disable-pip-version-check -r "$requirements"
  echo "$listed" >".venv/installed-$1"
}

# Ubuntu 22.04's CMake is too old, so a newer one comes from PyPI.
need_recent_cmake() {
  local version
  read -r _ _ version < <(cmake --version)
  if printf '3.25\n%s\n' "$version" | sort --check=quiet --version-sort; then return 0; fi
  need_python_packages cmake
  PATH=$PWD/.venv/bin:$PATH
}

# Debian has no package of it.
need_micromamba() {
  is_present micromamba && return 0
  echo "Install micromamba, which fetches compilers and Python from conda-forge, and run this again." >&2
  exit 1
}
