#!/usr/bin/env bash
# Builds a wheel for win-64, osx-arm64 or osx-64 on Linux, with the clang in the ziglang package.
# The wheel goes to build/PLATFORM/dist, and that platform's Python to build/PLATFORM/python.
# Start it with `make test-windows` or `make cross-macos`.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/need.sh micromamba
platform=$1
host=$PWD/.venv/bin/python
work=build/$platform
# The wheel is tagged with the version of the Python that builds it.
version=$("$host" -c "import sysconfig; print(sysconfig.get_python_version())")

if [[ ! -d $work/python ]]; then
    micromamba create --yes --quiet --prefix "$PWD/$work/python" --platform "$platform" \
        --channel conda-forge "python=$version"
fi

for_macos() {
    local zig="$host -m ziglang" target="-target $1-macos.11.0"
    export CC="$zig cc $target" CXX="$zig c++ $target"
    export LDSHARED="$CC -shared -undefined dynamic_lookup"
    export LDCXXSHARED="$CXX -shared -undefined dynamic_lookup"
    export _PYTHON_HOST_PLATFORM=macosx-11.0-$2 SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-darwin.so
    options=("include_dirs=$work/python/include/python$version")
}

case $platform in
osx-arm64) for_macos aarch64 arm64 ;;
osx-64) for_macos x86_64 x86_64 ;;
win-64)
    # setup.py picks the compiler and its flags, as it does on Windows itself.
    export _PYTHON_HOST_PLATFORM=win-amd64 SETUPTOOLS_EXT_SUFFIX=.cp${version/./}-win_amd64.pyd
    options=("include_dirs=$work/python/include" "library_dirs=$work/python/libs")
    options+=("libraries=python${version/./}")
    ;;
esac

export DIST_EXTRA_CONFIG=$work/setup.cfg ARRAYCLUST_BUILD=${ARRAYCLUST_BUILD:-all}
printf '%s\n' "[build_ext]" "${options[@]}" >"$DIST_EXTRA_CONFIG"
"$host" setup.py --quiet build_ext # pip would hide the progress
rm -rf "$work/dist"
"$host" -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir "$work/dist" .
echo "Built" "$work"/dist/*.whl
