#!/usr/bin/env bash
# halo3d-cuda and gpu-bench, which check their own results. The argument names the test to run.
# shellcheck source=tests/launch/launchers.sh
source "$(dirname "$0")/../../launch/launchers.sh"

brief=(--face 2K --message 2M --ms 1)

# expect_solved RANKS SIZE
expect_solved() {
    succeeds on-gpu leat-run -n "$1" halo3d-cuda --size "$2" --steps 9
    expect_in "$output" "matches the serial run"
}

test_halo3d_cuda_matches_the_cpu_alone_and_on_several_devices() {
    expect_solved 1 5
    expect_solved 4 9
}

test_halo3d_cuda_matches_the_cpu_with_idle_ranks() {
    expect_solved 3 2
}

test_halo3d_cuda_matches_the_cpu_when_staged() {
    LEAT_CUDA_IMPORTS=0 expect_solved 2 8
    LEAT_TRANSPORTS=tcp expect_solved 2 8
}

test_halo3d_cuda_notices_a_missing_corner() {
    SPOIL_TAG=0 fails on-gpu leat-run -n 2 halo3d-cuda-spoilt --size 6 --steps 2
    expect_times 1 "cells differ"
}

expect_every_row() {
    grep -qE 'halo step +2 KiB .* us .* us .*x  synchronize' <<<"$output" || fail "$output"
    grep -qE 'message +2 MiB  direct .*x  device-to-device' <<<"$output" || fail "$output"
    grep -qE 'no IPC +2 MiB  staged .*x  pinned' <<<"$output" || fail "$output"
}

test_bench_measures_two_processes_and_two_loops() {
    succeeds on-gpu leat-run -n 2 gpu-bench "${brief[@]}"
    expect_in "$output" "two processes"
    expect_every_row
    succeeds on-gpu gpu-bench "${brief[@]}"
    expect_in "$output" "two loops"
    expect_every_row
}

test_bench_marks_every_figure_of_the_double() {
    TEST_GPU=double succeeds on-gpu gpu-bench "${brief[@]}"
    expect_times 4 "NOT A GPU"
    if grep -v '^NOT A GPU' <<<"$output" | grep -E 'us|GB/s'; then fail "unmarked: $output"; fi
}

test_bench_notices_wrong_bytes() {
    SPOIL_TAG=5 fails on-gpu gpu-bench-spoilt "${brief[@]}"
    expect_in "$output" "a face arrived with wrong bytes"
    SPOIL_TAG=101 fails on-gpu gpu-bench-spoilt "${brief[@]}"
    expect_in "$output" "a message arrived with wrong bytes"
}

test_bench_prints_its_usage_once() {
    succeeds on-gpu leat-run -n 2 gpu-bench --help
    expect_times 1 Usage:
    for mistake in --face "--face 12" "--message 0" "--ms 1x" "--size 8"; do
        read -ra words <<<"$mistake"
        fails on-gpu leat-run -n 2 gpu-bench "${words[@]}"
        expect_times 1 Usage:
    done
}

"$1"
