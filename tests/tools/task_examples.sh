#!/usr/bin/env bash
# kv and omp-tasks, which check their own results. The argument names the test to run.
# shellcheck source=tests/launch/launchers.sh
source "$(dirname "$0")/../launch/launchers.sh"

export OMP_WAIT_POLICY=passive

# expect_stored RANKS LOOPS CLIENTS
expect_stored() {
    succeeds leat-run -n "$1" kv --loops "$2" --clients "$3"
    expect_in "$output" $'\n'"$((4 * $1 * $2 * $3)) answers, 0 wrong"
}

expect_races_and_timeouts() {
    [[ $output =~ replica:\ [1-9].*timeout:\ [1-9] ]] || fail "no race or timeout in: $output"
}

test_kv_serves_thousands_of_clients_over_shm() {
    LEAT_TRANSPORTS=shm expect_stored 2 2 500
    expect_races_and_timeouts
}

test_kv_serves_over_tcp() {
    LEAT_TRANSPORTS=tcp expect_stored 2 2 100
    expect_races_and_timeouts
}

test_kv_runs_on_one_shard_and_on_three() {
    expect_stored 1 1 1
    expect_stored 3 1 10
}

test_kv_needs_no_room_for_unexpected_messages() {
    LEAT_UNEXPECTED_LIMIT=0 LEAT_ANNOUNCE_LIMIT=0 expect_stored 2 1 20
}

test_kv_notices_a_wrong_value() {
    fails leat-run -n 2 kv-spoilt --loops 1 --clients 5
    expect_in "$output" "40 answers, 2 wrong"
}

test_kv_prints_its_usage_once() {
    succeeds leat-run -n 2 kv --help
    expect_times 1 Usage:
    for mistake in --loops=2 --clients "--loops 513" "--clients 0" "--clients 1x"; do
        read -ra words <<<"$mistake"
        fails leat-run -n 2 kv "${words[@]}"
        expect_times 1 Usage:
    done
}

need_detach() {
    [[ -x $BIN_DIR/omp-tasks ]] || skip "the compiler has no OpenMP with detach"
}

# expect_factored RANKS THREADS TILES WIDTH
expect_factored() {
    need_detach
    OMP_NUM_THREADS=$2 succeeds leat-run -n "$1" omp-tasks --tiles "$3" --width "$4"
    expect_in "$output" "order $(($3 * $4)) on $1 ranks"
    expect_times 1 passed
}

# With 20 tiles along a side, each rank has more tasks than it may make at once.
expect_factored_by_one_thread_and_by_many() {
    for threads in 1 2 5; do
        expect_factored 3 $threads 20 8
    done
    expect_factored 2 2 3 80
}

test_omp_tasks_factors_over_shm() {
    LEAT_TRANSPORTS=shm expect_factored_by_one_thread_and_by_many
}

test_omp_tasks_factors_over_tcp() {
    LEAT_TRANSPORTS=tcp expect_factored_by_one_thread_and_by_many
}

test_omp_tasks_factors_alone_and_with_idle_ranks() {
    expect_factored 1 1 5 7
    expect_factored 4 2 2 1
}

test_omp_tasks_needs_no_room_for_unexpected_messages() {
    LEAT_UNEXPECTED_LIMIT=0 LEAT_ANNOUNCE_LIMIT=0 expect_factored 3 1 12 4
}

test_omp_tasks_notices_a_spoilt_tile() {
    need_detach
    OMP_NUM_THREADS=1 fails leat-run -n 2 omp-tasks-spoilt --tiles 3 --width 8
    expect_times 1 FAILED
}

test_omp_tasks_prints_its_usage_once() {
    need_detach
    succeeds leat-run -n 2 omp-tasks --help
    expect_times 1 Usage:
    fails leat-run -n 2 omp-tasks --tiles 0
    expect_times 1 Usage:
}

"$1"
