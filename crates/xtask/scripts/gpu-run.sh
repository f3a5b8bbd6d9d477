#!/usr/bin/env bash
# Usage: run.sh [--simulated] OUT_DIR [PART...]
#
# Runs accel-device's GPU suite: the named parts, or all but `faults`, which makes the GPU fault on
# purpose. It needs no Rust and no network, and changes no setting of the card.
# It exits 1 if a part fails, runs out of time or tests nothing.
# With --simulated it uses the simulated driver in place of a GPU, and gives no timing.
# PART_SECONDS and TOTAL_SECONDS, if set, replace each part's time limit and that of the whole.
#
# OUT_DIR gets these files, each of which names the GPU, the driver and the commit:
#   summary.txt    the table that is printed last
#   output.log     all that the parts printed
#   results.jsonl  one line for each JSON report
#   speed.md       the benchmark's tables, and those of training
#   probes.txt     the probes' answers
#   codes.diff     where the driver's statuses differ from the simulated driver's

# shellcheck disable=SC2317  # Parts are called by name.
set -uo pipefail

# To add a part, list it here with its limit in seconds, and write its function. The limits add up
# to more than the whole may take, so what matters most comes first.
PARTS=(list:30 doctor:20 conformance:100 speed:170 stress:70 cudarc:60 training:180
    example:15 holders:60 codes:80 costs:50 replay:70 frameworks:70)
# On a real GPU, these run only when they are named.
NAMED_PARTS=(faults:90)
: "${TOTAL_SECONDS:=560}"

part_list() {
    check devices list --require cuda
    report list devices list --require cuda --json
    keep probes.txt check probe machine
}

# `doctor` itself fails only on an error.
part_doctor() {
    report doctor devices doctor --json >"$SCRATCH/doctor"
    check devices doctor
    grep -q '"findings"' "$SCRATCH/doctor" &&
        ! grep -E '"severity": *"(warning|error)"' "$SCRATCH/doctor"
    tally_status $?
}

part_conformance() {
    rust_tests conformance 4 40
}

part_speed() {
    keep speed.md check gpu --bench --require-gpu --traces "$BUNDLE/traces"
    ! grep -q '^PyTorch was skipped' "$OUT_DIR/speed.md" || skip "PyTorch's columns"
}

# One at a time, since a test fills the GPU.
part_stress() {
    rust_tests stress 1 40
}

part_cudarc() {
    rust_tests cudarc 4 30
    skip_if_simulated "cuBLAS" && return
    local cublas folder=$SCRATCH/cublas
    cublas=$(find_cublas)
    [[ -n $cublas ]] || { skip "cuBLAS, which was not found" && return; }
    # cudarc asks for this name, which only a toolkit has.
    mkdir -p "$folder" && ln -sf "$cublas" "$folder/libcublas.so"
    LD_LIBRARY_PATH=$folder:${cublas%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        rust_test cudarc 30 blas::gemm_gives_the_same_on_pool_memory
}

part_training() {
    python_has torch || return 0
    if skip_if_simulated "all but the model's run on the CPU"; then
        python3 -B "$BUNDLE/bin/train.py" --cpu
    else
        keep speed.md python3 -Bu "$BUNDLE/bin/train.py" "$BUNDLE/bin/libaccel_device.so"
    fi
    tally_status $?
}

# With no GPU the example succeeds on the host.
part_example() {
    skip_if_simulated "it runs PTX" && return
    run vector_add | tee "$SCRATCH/example" && grep -q ' on cuda:0 ' "$SCRATCH/example"
    tally_status $?
}

part_codes() {
    compare_statuses codes
}

part_costs() {
    keep probes.txt check probe ${SIMULATED:+--simulated} costs
}

part_holders() {
    skip_if_simulated "it needs device nodes and nvidia-smi" && return
    run probe holders "$BUNDLE/bin/devices" | tee "$SCRATCH/holders"
    tally_tests $? "$(<"$SCRATCH/holders")"
}

part_replay() {
    local trace
    for trace in "$BUNDLE"/traces/*.trace.gz; do
        report "replay $(basename "$trace" .trace.gz)" \
            devices replay "$trace" --device cuda:0 --verify --json
        # The rest would add only time.
        [[ -z $SIMULATED ]] || break
    done
}

part_frameworks() {
    ask_frameworks torch:null torch:cudnn cupy:null
}

part_faults() {
    compare_statuses faults && ask_frameworks torch:fault cupy:fault
}

# What parts are made of. They run the bundle's programs, and count what passed and failed.

tally() { echo "$1 $2" >>"$SCRATCH/tally"; }

tally_status() { tally $(($1 == 0)) $(($1 != 0)); }

# tally_tests STATUS OUTPUT: counts what a test harness reports. A crash, or no test, is a failure.
tally_tests() {
    local passed=0 failed=0
    if [[ $(grep '^test result: ' <<<"$2" | tail -n 1) =~ ([0-9]+)\ passed\;\ ([0-9]+) ]]; then
        passed=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]}
    fi
    if ((failed == 0 && ($1 != 0 || passed == 0))); then
        echo "the program passed $passed tests and exited with $1"
        failed=1
    fi
    tally "$passed" "$failed"
}

# Says why something was left out. That is never counted as passed.
skip() { echo "skipped: $1" | tee -a "$SCRATCH/skipped"; }

skip_if_simulated() { [[ -n $SIMULATED ]] && skip "$1"; }

run() {
    echo "\$ $*" >&2
    "$BUNDLE/bin/$1" "${@:2}"
}

# check PROGRAM ARGUMENT...: passes if the program succeeds.
check() {
    run "$@"
    tally_status $?
}

# keep FILE COMMAND...: also adds the command's output to a result file, as it comes.
keep() {
    [[ -e $OUT_DIR/$1 ]] || printf '%s\n\n' "$MACHINE" >"$OUT_DIR/$1"
    "${@:2}" | tee -a "$OUT_DIR/$1"
}

# report NAME PROGRAM ARGUMENT...: a check that also keeps the JSON that the program prints.
report() {
    local json
    json=$(check "${@:2}")
    [[ -z $SIMULATED ]] || json=$(sed -E 's/("ns_per_event": *)[^,]*/\1"simulated"/' <<<"$json")
    echo "$json"
    [[ $json == \{*\} ]] || json=null
    echo "{\"name\": $(quote "$1"), $MACHINE_JSON, \"report\": ${json//$'\n'/}}" \
        >>"$OUT_DIR/results.jsonl"
}

# compare_statuses TASK: puts the probe's questions to the driver, and to the simulated one.
compare_statuses() {
    keep probes.txt check probe ${SIMULATED:+--simulated} "$1" | tee "$SCRATCH/driver"
    check probe --simulated "$1" >"$SCRATCH/simulator"
    # With 1, diff only says that they differ, which is the answer.
    keep codes.diff diff -U0 --label simulator --label driver "$SCRATCH"/{simulator,driver} ||
        (($? == 1))
}

ask_frameworks() {
    skip_if_simulated "the frameworks need a real driver" && return
    local probe
    for probe; do
        python_has "${probe%:*}" || continue
        keep probes.txt timeout --foreground --kill-after=2 40 \
            python3 -u "$BUNDLE/bin/frameworks.py" "$probe"
        tally_status $?
    done
}

python_has() {
    python3 -c "import importlib.util as u; exit(not u.find_spec('$1'))" && return
    skip "Python has no $1"
    return 1
}

# The loader's, the toolkit's, or the one that came with PyTorch.
find_cublas() {
    local packages
    packages=$(python3 -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
    {
        PATH=$PATH:/sbin ldconfig -p | sed -n 's/.*libcublas\.so.* => //p'
        find /usr/local/cuda/ "$packages/nvidia" -name 'libcublas.so.*' -not -path '*/stubs/*'
    } 2>/dev/null | head -n 1
}

# rust_tests PROGRAM JOBS SECONDS: gives each test a process and that much time, so that a crash,
# a hang or a ruined context costs only that test. JOBS of them run at once.
rust_tests() {
    local which=(--ignored gpu::) tests job
    # These are the same tests, with stand-ins for their kernels.
    [[ -z $SIMULATED ]] || which=(--include-ignored sim::)
    mapfile -t tests < <(run "$1" --list "${which[@]}" | sed -n 's/: test$//p')
    for ((job = 0; job < $2; job++)); do
        for ((; job < ${#tests[@]}; job += $2)); do rust_test "$1" "$3" "${tests[job]}"; done &
    done
    wait
}

rust_test() {
    local output status=0
    output=$(timeout --foreground --kill-after=2 "$2" \
        "$BUNDLE/bin/$1" --include-ignored --exact "$3" --nocapture 2>&1) || status=$?
    if ((status == 0)); then
        grep -v -e '^$' -e '^running ' -e '^test result: ' <<<"$output"
    else
        printf '%s\n' "FAILED with $status: $3" "$output"
    fi
    tally_tests "$status" "$output"
}

# The runner.

quote() {
    local text=${1//\\/\\\\}
    text=${text//\"/\\\"}
    echo "\"${text//[[:cntrl:]]/ }\""
}

ask_nvidia_smi() {
    # Containers on GKE have the driver's tools here, and often not on the path.
    local answer PATH=$PATH:/usr/local/nvidia/bin
    answer=$(timeout 20 nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null) || answer=
    sort -u <<<"${answer:-unknown}" | paste -sd,
}

describe_machine() {
    local gpu driver commit
    if [[ -n $SIMULATED ]]; then
        gpu=simulated driver=simulated
    else
        gpu=$(ask_nvidia_smi name)
        driver=$(ask_nvidia_smi driver_version)${ACCEL_CUDA_LIBRARY:+, through $ACCEL_CUDA_LIBRARY}
    fi
    commit=$(<"$BUNDLE/bundle-commit")
    MACHINE="GPU: $gpu; driver: $driver; commit: $commit"
    MACHINE_JSON=$(printf '"gpu": %s, "driver": %s, "commit": %s' \
        "$(quote "$gpu")" "$(quote "$driver")" "$(quote "$commit")")
}

limit_of() {
    local part
    for part in "${PARTS[@]}" "${NAMED_PARTS[@]}"; do
        [[ ${part%:*} == "$1" ]] && echo "${PART_SECONDS:-${part#*:}}" && return
    done
    return 1
}

row() {
    printf '%-12s %-11s %6s %6s %9s%s\n' "${@:1:5}" "${6:+  $6}" >>"$OUT_DIR/summary.txt"
}

run_part() {
    local name=$1 log=$OUT_DIR/output.log started=$SECONDS limit first_line
    local status=0 passed=0 failed=0 result=ok p f
    limit=$(limit_of "$name")
    ((limit <= TOTAL_SECONDS - SECONDS)) || limit=$((TOTAL_SECONDS - SECONDS))
    echo "== $name" | tee -a "$log"
    first_line=$(($(wc -l <"$log") + 1))
    : >"$SCRATCH/tally"
    : >"$SCRATCH/skipped"
    if ((limit > 0)); then
        # In the background, so that an interrupt reaches the trap while the part runs.
        timeout --kill-after=5 "$limit" bash "$0" --part "$name" </dev/null >>"$log" 2>&1 &
        wait $! || status=$?
    fi
    while read -r p f; do ((passed += p, failed += f)); done <"$SCRATCH/tally"

    if ((limit <= 0)); then
        result="NO TIME"
    elif ((status == 124 || status == 137)); then
        result="TIMED OUT"
    elif ((status != 0 || failed > 0)); then
        result=FAILED
    elif ((passed == 0)); then
        [[ -s $SCRATCH/skipped ]] && result=skipped || result="RAN NOTHING"
    fi
    row "$name" "$result" "$passed" "$failed" "${SIMULATED:-$((SECONDS - started))}" \
        "$(sort -u "$SCRATCH/skipped" | paste -sd ' ')"
    [[ $result == ok || $result == skipped ]] && return
    tail -n "+$first_line" "$log" | tail -n 20 | cut -c -200
    return 1
}

usage() {
    [[ -z ${1:-} ]] || echo "$1" >&2
    echo "usage: run.sh [--simulated] OUT_DIR [PART...]" >&2
    echo "parts: ${PARTS[*]%:*}; only when named: ${NAMED_PARTS[*]%:*}" >&2
    exit 2
}

main() {
    SIMULATED=
    [[ ${1:-} != --simulated ]] || { SIMULATED=simulated && shift; }
    [[ ${1:--} != -* ]] || usage
    OUT_DIR=$1
    shift
    (($# > 0)) || set -- "${PARTS[@]%:*}" ${SIMULATED:+"${NAMED_PARTS[@]%:*}"}
    local name status=0
    for name; do limit_of "$name" >/dev/null || usage "there is no part named $name"; done

    BUNDLE=$(dirname "$(realpath "$0")")
    mkdir -p "$OUT_DIR" && SCRATCH=$(mktemp -d) || exit 2
    trap 'rm -rf "$SCRATCH"' EXIT
    trap 'kill "${!:-}" 2>/dev/null; exit 130' INT TERM
    # Some probes may crash, and a program that is stopped leaves its temporary files.
    ulimit -c 0
    export TMPDIR=$SCRATCH
    if [[ -n $SIMULATED ]]; then
        export ACCEL_CUDA_LIBRARY=$SCRATCH/libcuda-sim.so
        "$BUNDLE/bin/probe" write-simulator "$ACCEL_CUDA_LIBRARY" || exit 2
    fi
    describe_machine
    export BUNDLE OUT_DIR SCRATCH SIMULATED MACHINE MACHINE_JSON

    rm -f "$OUT_DIR"/{speed.md,probes.txt,codes.diff}
    echo "$MACHINE" | tee "$OUT_DIR/output.log" >"$OUT_DIR/summary.txt" || exit 2
    echo "{\"name\": \"machine\", $MACHINE_JSON}" >"$OUT_DIR/results.jsonl"
    row part result passed failed seconds
    for name; do run_part "$name" || status=1; done
    echo
    cat "$OUT_DIR/summary.txt"
    exit "$status"
}

# `timeout` needs a process, so each part runs in a second copy of this script.
if [[ ${1:-} == --part ]]; then "part_$2"; else main "$@"; fi
