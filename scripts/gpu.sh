#!/usr/bin/env bash
# Tests and measures arrayclust on a machine with an NVIDIA GPU. Only `wheels` needs a network.
#
#   scripts/gpu.sh wheels [PIP OPTIONS]  beforehand: collect gpu-requirements.txt into wheels/
#   scripts/gpu.sh build                 the steps below do this themselves, if it is missing
#   scripts/gpu.sh check [ESTIMATORS]    arrayclust.check_gpu()
#   scripts/gpu.sh test [PATHS]          the tests that need a GPU
#   scripts/gpu.sh sanitize [PATHS]      those of the kernels, under compute-sanitizer
#   scripts/gpu.sh bench [CASES]         benchmarks on the GPU
#   scripts/gpu.sh cpu [CASES]           the same jobs on all cores, and on two
#   scripts/gpu.sh                       build to cpu, with no time limit
#   scripts/gpu.sh suites                every benchmark suite on both backends, with no time limit
#
# A step goes on past failures, and ends within $STEP_SECONDS (default 560). If it is not done by
# then, it prints the command that goes on from there.
#
# $PYTHON (default python3) must have CuPy. $GPU_PYTHON (default 3.12) and $GPU_MACHINE (default
# x86_64) describe it to `wheels`.
# Logs and results go to $OUTPUT (default build/gpu). $SANITIZERS picks compute-sanitizer's tools.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
output=${OUTPUT:-build/gpu}
limit=${STEP_SECONDS:-560}
site=$PWD/build/gpu-site
step=${1:-all}
arguments=("${@:2}")
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

# Runs a command in the time that is left. Status 124 says that this was too little.
in_time() {
    ((SECONDS < limit)) || return 124
    timeout --kill-after 5 $((limit - SECONDS)) "$@" </dev/null &
    local pid=$! status=0
    # It has a process group of its own, which Ctrl-C does not reach.
    trap 'kill $pid; exit 130' INT TERM
    wait $pid || status=$?
    return $((status && SECONDS >= limit ? 124 : status))
}

# each RUN ITEM...: calls RUN for each item from number $FROM on.
each() {
    local run=$1 first=${FROM:-1} failed=() number status
    shift
    for ((number = first; number <= $#; ++number)); do
        echo "== $step $number of $#: ${!number}"
        status=0
        "$run" "${!number}" || status=$?
        # An item that had the step to itself would not end in another one either.
        if ((status == 124 && number > first)); then break; fi
        if ((status)); then failed+=("${!number} (status $status)"); fi
    done
    if ((${#failed[@]})); then printf 'FAILED: %s\n' "${failed[@]}"; fi
    if ((number <= $#)); then
        echo "Out of time. Go on with: ${SANITIZERS:+SANITIZERS=${SANITIZERS@Q} }FROM=$number" \
            "bash scripts/gpu.sh $step" "${arguments[@]@Q}"
    fi
    ((!${#failed[@]} && number > $#))
}

step_wheels() {
    # pip takes only the versions of glibc that are named.
    local platforms=(--platform=manylinux{1,2014,_2_{17..34}}_"${GPU_MACHINE:-x86_64}")
    rm -f wheels/*.whl
    "$python" -m pip download --quiet --no-deps --only-binary=:all: --dest wheels \
        --python-version "${GPU_PYTHON:-3.12}" --implementation cp "${platforms[@]}" \
        --requirement scripts/gpu-requirements.txt "$@"
    du -sh wheels
}

step_build() {
    if [[ -d wheels ]]; then
        in_time "$python" -m pip install --quiet --no-index --no-deps --no-compile --upgrade \
            --target "$site" wheels/*.whl
    fi
    in_time "$python" setup.py --quiet build_ext --inplace
    "$python" -c "import arrayclust; arrayclust.show_versions()"
    touch build/gpu-built
}

need_build() {
    [[ -e build/gpu-built ]] || step_build
}

# Without this, a broken driver would make every test skip, and the step pass.
need_gpu() {
    need_build
    "$python" -c "import sys, arrayclust._core.backend as b; sys.exit(b.gpu_problem())"
}

step_check() {
    need_build
    local seconds=$((limit - SECONDS - 10))
    "$python" -c "import sys, arrayclust
sys.exit(not arrayclust.check_gpu(*sys.argv[1:], seconds=max(1, min(280, $seconds))))" "$@"
}

# pytest's status is 5 where no test needs a GPU.
run_tests() {
    in_time "$python" -m pytest -q -m gpu --numprocesses auto --maxprocesses 8 \
        --continue-on-collection-errors "$1" || return $(($? == 5 ? 0 : $?))
}

step_test() {
    need_gpu
    if ((!$#)); then
        mapfile -t others < <(find tests -mindepth 1 -maxdepth 1 -name '[a-z]*' ! -name cuda \
            \( -type d -o -name 'test_*' \) | sort)
        set -- tests/cuda "${others[@]}"
    fi
    each run_tests "$@"
}

# CuPy's memory pool would hide accesses that stray into a neighboring array.
run_sanitizer() {
    in_time compute-sanitizer --tool "${1%% *}" --error-exitcode 1 "$python" -m pytest -q \
        -m "gpu and not large" --no-memory-pool "${1#* }" || return $(($? == 5 ? 0 : $?))
}

step_sanitize() {
    need_gpu
    (($#)) || set -- tests/cuda/test_*.py
    local items=() tool
    for tool in ${SANITIZERS:-memcheck initcheck synccheck racecheck}; do
        items+=("${@/#/$tool }")
    done
    each run_sanitizer "${items[@]}"
}

run_case() {
    in_time "$python" -m benchmarks "$1" "${options[@]}" --out "$output/results"
}

each_case() {
    local listed
    listed=$("$python" -m benchmarks "${@:-gpu}" "${options[@]}" --list)
    mapfile -t cases <<<"$listed"
    each run_case "${cases[@]}"
}

step_bench() {
    need_gpu
    options=(--xp cupy --check --timeout 180)
    each_case "$@"
}

step_cpu() {
    need_build
    unset OMP_NUM_THREADS
    options=(--threads 2 --timeout 180)
    each_case "$@"
}

step_suites() {
    limit=999999
    need_gpu
    local status=0
    for xp in numpy cupy; do
        "$python" -m benchmarks "$@" --xp "$xp" --check --out "$output/results" || status=1
    done
    return $status
}

mkdir -p "$output"
case $step in
    wheels | build | check | test | sanitize | bench | cpu | suites)
        "step_$step" "${arguments[@]}" 2>&1 | tee ${FROM:+-a} "$output/$step.log"
        ;;
    all)
        export STEP_SECONDS=999999
        bash scripts/gpu.sh build
        status=0
        for step in check test sanitize bench cpu; do bash scripts/gpu.sh "$step" || status=1; done
        exit $status
        ;;
    *)
        echo "Unknown step '$step'; the top of scripts/gpu.sh lists them." >&2
        exit 2
        ;;
esac
