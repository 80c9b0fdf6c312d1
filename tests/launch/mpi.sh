#!/usr/bin/env bash
# <leat/mpi.h>, with each MPI. The argument names the test to run.
# shellcheck source=tests/launch/launchers.sh
source "$(dirname "$0")/launchers.sh"

# Both libraries leak, from plug-ins that are gone by the time a suppression could name them.
export ASAN_OPTIONS=detect_leaks=0

test_the_example_runs_with_open_mpi() {
    need_open_mpi
    need_program with-ompi-c "Open MPI"
    succeeds open_mpi -n 3 with-ompi-c
    expect_times 1 "3 ranks agree on a sum of $((6 << 15))"
}

test_the_example_runs_with_mpich() {
    need_hydra
    need_program with-mpich MPICH
    succeeds hydra -n 3 with-mpich
    expect_times 1 "3 ranks agree on a sum of $((6 << 15))"
}

test_communicators_configs_and_errors_with_open_mpi() {
    need_open_mpi
    need_program ompi-c-rank "Open MPI"
    succeeds open_mpi -n 4 ompi-c-rank
    expect_times 4 passed
}

test_communicators_configs_and_errors_with_mpich() {
    need_hydra
    need_program mpich-rank MPICH
    succeeds hydra -n 4 mpich-rank
    expect_times 4 passed
}

"$1"
