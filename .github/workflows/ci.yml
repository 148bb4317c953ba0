name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: bash .ci/run

  gpu:
    # Set the repository variable GPU_RUNNER to "true" once a runner with a GPU is registered.
    # Pull requests never run here, since their code would run on that machine.
    if: vars.GPU_RUNNER == 'true' && github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - name: Collect the wheels
        run: GPU_PYTHON=$(python3 -c "import sys; print(*sys.version_info[:2], sep='.')") bash scripts/gpu.sh wheels
      - name: Build, test, sanitize and benchmark on CuPy
        run: bash scripts/gpu.sh
      - name: Run every suite on both backends
        if: ${{ !cancelled() }}
        run: bash scripts/gpu.sh suites
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu-results
          path: build/gpu
