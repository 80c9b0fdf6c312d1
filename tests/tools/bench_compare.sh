#!/usr/bin/env bash
# How scripts/bench turns its runs into a table. The argument names the test to run.
# shellcheck source=tests/tools/harness/shell.sh
source "$(dirname "$0")/harness/shell.sh"

# runs PROGRAM MEMORY LATENCY...   (one for each round)
runs() {
    local round=0 value
    for value in "${@:3}"; do
        round=$((round + 1))
        printf '{"library": "%s", "version": "1", "rows": [\n' "$1" >>"$round.latency.$1.json"
        printf '{"test": "latency", "size": 8, "memory": "%s", "value": %s, "unit": "us"}\n' \
            "$2" "$value" >>"$round.latency.$1.json"
    done
}

# row PROGRAMS REFERENCES
row() {
    awk -v programs="$1" -v references="$2" -v rounds=3 -f "$SOURCE_DIR/bench/compare.awk" ./*.json |
        grep ^latency | tr -s ' '
}

test_the_ratio_is_the_median_of_the_rounds_ratios() {
    runs leat pool 1 2 8
    runs peer pool 3 8 4
    expect_in "$(row "leat peer" 0)" "us 2.00 4.00 peer 3.00x 0.50-4.00"
}

test_a_peer_counts_with_its_better_memory() {
    runs leat pool 1 1 1
    runs peer pool 5 5 5
    runs peer malloc 2 2 2
    runs other malloc 3 3 3
    expect_in "$(row "leat other peer" 0)" "us 1.00 3.00 2.00 peer 2.00x"
}

test_a_reference_is_never_the_best_peer_and_may_lack_a_row() {
    runs leat pool 2 2 2
    runs bare malloc 1 1 1
    runs peer pool 4 4 4
    expect_in "$(row "leat bare absent peer" 2)" "us 2.00 1.00 - 4.00 peer 2.00x"
}

"$1"
