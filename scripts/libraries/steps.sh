# Builds libraries for another toolchain, from the sources of the Debian packages that are installed.
# Whoever sources this sets `deps`, the folder for the results, and the array `cmake_options`.
libraries=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

# once STEP FILE...: runs the step again only when it or the files change.
once() {
  local step=$1 recipe
  shift
  recipe=$(cat <(declare -f "$step") "$@" | sha256sum)
  [[ -f $deps/$step.done && $(<"$deps/$step.done") == "$recipe" ]] && return
  echo "Running $step, logged in $deps/$step.log"
  rm -f "$deps/$step.done"
  ("$step") >"$deps/$step.log"
  echo "$recipe" >"$deps/$step.done"
}

# Moves to an empty folder that goes when the step ends. It has apt lists of its own, as the
# machine's seldom name source packages.
enter_workshop() {
  local list
  workshop=$(mktemp -d "$deps/workshop.XXXX")
  trap 'rm -rf "$workshop"' EXIT
  cd "$workshop"
  mkdir -p apt/{parts,lists/partial}
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
    [[ -f $list ]] || continue
    sed -E 's/^(Types: )?deb( |$)/\1deb-src\2/' "$list" >"apt/parts/${list##*/}"
  done
  apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/apt/parts"
    -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
}

# unpack_source FOLDER PACKAGE [PATTERN]
unpack_source() {
  "${apt[@]}" source --download-only --only-source "$2/$(. /etc/os-release && echo "$VERSION_CODENAME")"
  mkdir "$1"
  tar -xf "$2"_*.orig.tar.*z -C "$1" --strip-components 1 --wildcards "${@:3}"
}

# build_with_cmake SOURCE_FOLDER CMAKE_OPTION...
build_with_cmake() {
  local folder
  folder=$(mktemp -d build.XXXX)
  cmake -S "$1" -B "$folder" -G Ninja -Wno-dev --no-warn-unused-cli --log-level=ERROR \
    -DCMAKE_INSTALL_PREFIX="$deps/prefix" -DCMAKE_INSTALL_LIBDIR=lib "${cmake_options[@]}" "${@:2}"
  cmake --build "$folder" --target install
}

# Those of the host and the tests, and all that are headers alone.
build_cxx_libraries() {
  local boost
  mkdir -p "$deps"/prefix/{include,share/cmake}
  # /usr/include itself would put this machine's C library before the toolchain's.
  ln -sf /usr/include/{boost,CLI,nlohmann,toml*,xxhash.h} "$deps/prefix/include"
  cp -r /usr/share/cmake/{CLI11,nlohmann_json} "$deps/prefix/share/cmake"
  boost=$(dpkg-query --search /usr/include/boost/version.hpp | cut -d: -f1)
  unpack_source boost "$(dpkg-query --show --showformat '${source:Package}' "$boost")" \
    '*/libs/filesystem/src'
  unpack_source fmt fmtlib
  build_with_cmake "$libraries" -DSOURCES="$PWD"
}

# build_libzip AR ZLIB_ARCHIVE
build_libzip() {
  unpack_source libzip libzip
  build_with_cmake libzip -DBUILD_{SHARED_LIBS,TOOLS,REGRESS,EXAMPLES,DOC}=OFF \
    -DENABLE_{COMMONCRYPTO,GNUTLS,MBEDTLS,OPENSSL,WINDOWS_CRYPTO,BZIP2,LZMA,ZSTD}=OFF
  # The command links libzip by its file alone, so that file holds zlib too.
  cp "$2" zlib.a
  printf 'open ../prefix/lib/libzip.a\naddlib zlib.a\nsave\n' | "$1" -M
}
