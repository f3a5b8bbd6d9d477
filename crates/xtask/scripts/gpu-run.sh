#!/usr/bin/env bash
# Usage: run.sh OUT_DIR [PART...]
#
# Runs accel-device's GPU suite: the named parts, or all of them. It needs no Rust and no network,
# and changes no setting of the card. It exits 1 if a part fails, runs out of time or tests nothing.
# PART_SECONDS, if set, replaces each part's time limit.
#
# OUT_DIR gets three files, each of which names the GPU, the driver and the commit:
#   summary.txt    the table that is printed last
#   output.log     all that the parts printed
#   results.jsonl  one line for each JSON report

# shellcheck disable=SC2317  # Parts are called by name.
set -uo pipefail

# To add a part, list it here with its limit in seconds, and write its function.
PARTS=(list:30 conformance:240 speed:240 replay:300)

part_list() {
    check devices list --require cuda
    report list devices list --require cuda --json
}

part_conformance() {
    rust_tests conformance --ignored gpu:: --test-threads=1
}

part_speed() {
    check gpu --bench --require-gpu --traces "$BUNDLE/traces"
}

part_replay() {
    local trace
    for trace in "$BUNDLE"/traces/*.trace.gz; do
        report "replay $(basename "$trace" .trace.gz)" \
            devices replay "$trace" --device cuda:0 --verify --json
    done
}

# What parts are made of. Each runs a program of the bundle, and counts what passed and failed.

tally() { echo "$1 $2" >>"$SCRATCH/tally"; }

run() {
    echo "\$ $*" >&2
    "$BUNDLE/bin/$1" "${@:2}"
}

# check PROGRAM ARGUMENT...: passes if the program succeeds.
check() {
    if run "$@"; then tally 1 0; else tally 0 1; fi
}

# report NAME PROGRAM ARGUMENT...: a check that also keeps the JSON that the program prints.
report() {
    local json
    json=$(check "${@:2}")
    echo "$json"
    [[ $json == \{*\} ]] || json=null
    echo "{\"name\": $(quote "$1"), $MACHINE_JSON, \"report\": ${json//$'\n'/}}" \
        >>"$OUT_DIR/results.jsonl"
}

# rust_tests PROGRAM ARGUMENT...: counts each test. A crash, or no test at all, is a failure.
rust_tests() {
    local status=0 passed=0 failed=0
    run "$@" | tee "$SCRATCH/tests" || status=$?
    if [[ $(grep '^test result: ' "$SCRATCH/tests" | tail -n 1) =~ ([0-9]+)\ passed\;\ ([0-9]+) ]]; then
        passed=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]}
    fi
    if ((failed == 0 && (status != 0 || passed == 0))); then
        echo "$1 passed $passed tests and exited with $status"
        failed=1
    fi
    tally "$passed" "$failed"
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
    gpu=$(ask_nvidia_smi name)
    driver=$(ask_nvidia_smi driver_version)${ACCEL_CUDA_LIBRARY:+, through $ACCEL_CUDA_LIBRARY}
    commit=$(<"$BUNDLE/bundle-commit")
    MACHINE="GPU: $gpu; driver: $driver; commit: $commit"
    MACHINE_JSON=$(printf '"gpu": %s, "driver": %s, "commit": %s' \
        "$(quote "$gpu")" "$(quote "$driver")" "$(quote "$commit")")
}

limit_of() {
    local part
    for part in "${PARTS[@]}"; do
        [[ ${part%:*} == "$1" ]] && echo "${PART_SECONDS:-${part#*:}}" && return
    done
    return 1
}

row() { printf '%-14s %-12s %6s %6s %7s\n' "$@" >>"$OUT_DIR/summary.txt"; }

run_part() {
    local name=$1 started=$SECONDS status=0 passed=0 failed=0 result=ok p f
    echo "== $name"
    : >"$SCRATCH/tally"
    # In the background, so that an interrupt reaches the trap while the part runs.
    timeout --kill-after=5 "$(limit_of "$name")" bash "$0" --part "$name" \
        </dev/null >"$SCRATCH/output" 2>&1 &
    wait $! || status=$?
    while read -r p f; do ((passed += p, failed += f)); done <"$SCRATCH/tally"

    if ((status == 124 || status == 137)); then
        result="TIMED OUT"
    elif ((status != 0 || failed > 0)); then
        result=FAILED
    elif ((passed == 0)); then
        result="RAN NOTHING"
    fi
    row "$name" "$result" "$passed" "$failed" $((SECONDS - started))
    { echo "== $name" && cat "$SCRATCH/output"; } >>"$OUT_DIR/output.log"
    [[ $result == ok ]] && return
    tail -n 40 "$SCRATCH/output"
    return 1
}

usage() {
    echo "${1:+$1$'\n'}usage: run.sh OUT_DIR [PART...]    (parts: ${PARTS[*]%:*})" >&2
    exit 2
}

main() {
    [[ ${1:--} != -* ]] || usage
    OUT_DIR=$1
    shift
    (($# > 0)) || set -- "${PARTS[@]%:*}"
    local name status=0
    for name; do limit_of "$name" >/dev/null || usage "there is no part named $name"; done

    BUNDLE=$(dirname "$(realpath "$0")")
    mkdir -p "$OUT_DIR" && SCRATCH=$(mktemp -d) || exit 2
    trap 'rm -rf "$SCRATCH"' EXIT
    trap 'kill "${!:-}" 2>/dev/null; exit 130' INT TERM
    describe_machine
    export BUNDLE OUT_DIR SCRATCH MACHINE_JSON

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
