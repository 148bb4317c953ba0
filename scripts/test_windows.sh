#!/usr/bin/env bash
# Cross-compiles the Windows wheel, installs it into a Windows Python, and runs the tests on it
# under Wine. Arguments go to pytest. Start it with `make test-windows`, on x86-64 Linux.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/need.sh wine wine wine64
host=$PWD/.venv/bin/python
work=$PWD/build/win-64

bash scripts/cross_compile.sh win-64
# pip would pick the dependencies of Linux.
"$host" -m uv pip install --quiet --python "$host" --python-platform windows \
    --target "$work/python/Lib/site-packages" --reinstall-package arrayclust \
    "$(echo "$work"/dist/*.whl)[test,plot,dask]"

# Polars draws its random numbers from a system library that Wine 8 lacks.
"$host" -m ziglang cc -target x86_64-windows-gnu -shared -O1 -s -ladvapi32 \
    -o "$work/python/bcryptprimitives.dll" -x c - <<'EOF'
char SystemFunction036(void*, unsigned long);
__declspec(dllexport) int ProcessPrng(void* to, unsigned long n) { return SystemFunction036(to, n); }
EOF

# Wine's own C runtime lacks functions that NumPy calls, and its WMI stalls the platform module.
export WINEDLLOVERRIDES="ucrtbase=n,b;wbemprox,mscoree,mshtml="
# The prefix holds a link to /. The dot keeps setuptools from searching it for packages.
export WINEPREFIX=$work/.wine WINEPATH=$work/python/Library/bin WINEDEBUG=-all
[[ -d $WINEPREFIX ]] || wine winecfg -v win10

# Away from the sources, so that the tests import the wheel.
rm -rf "$work/checkout"
mkdir "$work/checkout"
cp -r benchmarks docs examples scripts tests Makefile README.md pyproject.toml "$work/checkout"
cd "$work/checkout"
unset PYTHONPATH
# Wine lacks the time zones that Arrow asks Windows for.
# Python under Wine cannot start with its output going to a file.
OPENBLAS_NUM_THREADS=1 wine "$work/python/python.exe" -m pytest --quiet \
    --ignore=tests/tensors --ignore=tests/cuda -m "not cuda_source and not dask_workers" \
    -k "not (own_zone and arrow)" "$@" </dev/null 2>&1 | cat
