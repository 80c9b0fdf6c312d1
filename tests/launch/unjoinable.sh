#!/usr/bin/env bash
# Under a launcher that Leat cannot join, ranks do not each run alone. The argument names the test.
# shellcheck source=tests/launch/launchers.sh
source "$(dirname "$0")/launchers.sh"

export ASAN_OPTIONS=detect_leaks=0 # PMIx leaks

hide_the_library() {
    touch libpmix.so.2
    export LD_LIBRARY_PATH=$scratch
}

test_hydra_is_refused_unless_it_starts_one_rank() {
    need_hydra
    fails hydra -n 2 hello
    expect_in "$output" "PMI_SIZE=2"
    expect_in "$output" leat_init_mpi
    succeeds hydra -n 1 hello
    succeeds hydra -n 2 leat-run -n 1 hello
    expect_times 2 "rank 0 of 1"
}

test_plain_srun_is_refused_but_a_batch_script_is_not() {
    fails env SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=8 hello
    expect_in "$output" "srun --mpi=pmix"
    succeeds env SLURM_NTASKS=8 hello
    succeeds env SLURM_STEP_NUM_TASKS=8 leat-info
}

test_a_missing_library_matters_only_to_one_of_several_ranks() {
    need_program pmix-rank PMIx
    hide_the_library
    succeeds hello
    succeeds leat-info
    [[ $output =~ PMIx\ +unavailable:.*libpmix.so.2 ]] || fail "$output"
    export PMIX_NAMESPACE=job PMIX_RANK=0
    fails hello
    expect_in "$output" LD_LIBRARY_PATH
    succeeds env OMPI_COMM_WORLD_SIZE=1 hello
}

test_a_missing_server_is_named() {
    need_program pmix-rank PMIx
    fails env PMIX_NAMESPACE=job PMIX_RANK=1 hello
    expect_in "$output" "PMIx_Init gives"
    expect_in "$output" "leat-run -n 1"
}

"$1"
