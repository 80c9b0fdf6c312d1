#!/usr/bin/env bash
# The simulator's quick set; scripts/simulate runs more. The argument names the test to run.
# shellcheck source=tests/tools/harness/shell.sh
source "$(dirname "$0")/../tools/harness/shell.sh"

seeds=1000 large=2048
[[ -z $SANITIZE ]] || seeds=200 large=512

test_seeds_pass_every_check_and_reach_every_path() {
    "$SIM" seeds 1 $seeds | tee tallies
    if grep -E '^ +0 ' tallies; then fail "the seeds never got that far"; fi
}

# A device grants pieces of 8K, and their receiver stages them in 4K.
test_a_release_may_fall_inside_a_piece() {
    "$SIM" seeds 266 1
}

# A device goes on reading the buffer of a put that has lost its link.
test_only_a_failed_put_to_a_device_may_leave_its_range_undefined() {
    "$SIM" seeds 1343 1
    "$SIM" seeds 8333 1
}

# Each process has other addresses, and the second runs its seed with none before it.
test_a_seed_replays_exactly() {
    local first=5001 count=$((seeds / 20))
    [[ $("$SIM" seeds $first $count) == "$("$SIM" seeds $first $count)" ]] || fail "two runs differ"
    hash=$("$SIM" seeds $first 1 | grep -o 'hash .*')
    expect_in "$("$SIM" trace $first 2>log)" "$hash"
    expect_in "$(cat log)" "has finalized"
    [[ $("$SIM" seeds $((first + 1)) 1) != *"$hash"* ]] || fail "two seeds have one hash"
}

test_memory_per_rank_follows_its_neighbours_and_not_the_job() {
    "$SOURCE_DIR/scripts/simulate" --with "$SIM" growth $((large / 8)) $large
}

test_a_barrier_takes_one_message_per_rank_and_doubling() {
    expect_in "$("$SIM" pencil 256)" " $((256 * 8)) messages per barrier"
}

test_every_rank_finalizes_when_one_is_missing_or_killed() {
    for workload in halo pencil; do
        for fault in missing killed; do
            expect_in "$("$SIM" $workload $((large / 4)) $fault)" "others have finalized"
        done
    done
}

test_the_script_reports_a_failure_and_refuses_nonsense() {
    printf '#!/bin/sh\nexit 1\n' >failing
    chmod +x failing
    if "$SOURCE_DIR/scripts/simulate" --with ./failing seeds 4; then fail "it succeeded"; fi
    if output=$("$SOURCE_DIR/scripts/simulate" --with "$SIM" seeds many 2>&1); then
        fail "it succeeded"
    fi
    expect_in "$output" "Usage"
}

"$1"
