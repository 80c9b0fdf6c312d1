#!/usr/bin/env bash
# Plain leat_init under Open MPI's launcher. The argument names the test to run.
# shellcheck source=tests/launch/launchers.sh
source "$(dirname "$0")/launchers.sh"

need_open_mpi
need_program pmix-rank PMIx
# PMIx leaks. The tests with its double look for Leat's own leaks.
export ASAN_OPTIONS=detect_leaks=0

halo3d=(halo3d --size 24 --steps 5)

# The check compares every cell with a serial run.
expect_the_field_of_leat_run() {
    diff <(grep -v '^time\|^waiting' <<<"$output") \
        <(leat-run -n 4 "${halo3d[@]}" | grep -v '^time\|^waiting')
}

test_ranks_know_their_place_and_share_memory() {
    succeeds open_mpi -n 3 pmix-rank place
    for rank in 0 1 2; do
        expect_times 1 "rank $rank of 3 is local rank $rank"
    done
    expect_in "$output" "over shm"
    expect_times 0 "over tcp"
}

test_halo3d_gives_the_field_of_leat_run_over_shm_and_tcp() {
    for transport in shm tcp; do
        LEAT_TRANSPORTS=$transport succeeds open_mpi -n 4 "${halo3d[@]}"
        expect_the_field_of_leat_run
    done
}

test_halo3d_gives_the_same_field_on_two_hosts() {
    make_two_hosts
    succeeds open_mpi --host one:2,two:2 -n 4 "${halo3d[@]}"
    expect_the_field_of_leat_run
}

test_two_hosts_mix_shm_and_tcp_and_number_their_own_ranks() {
    make_two_hosts
    succeeds open_mpi --host one:2,two:2 -n 4 pmix-rank place
    for rank in 0 1 2 3; do
        expect_times 1 "rank $rank of 4 is local rank $((rank % 2))"
        # One of its neighbours in the ring shares its host, and the other does not.
        expect_times 1 "rank $rank over shm"
        expect_in "$output" "rank $rank over tcp"
    done
}

test_worlds_follow_and_overlap_each_other_on_two_hosts() {
    make_two_hosts
    succeeds open_mpi --host one:2,two:1 -n 3 pmix-rank worlds
}

# It comes only once the other has had to ask a second time.
test_a_late_rank_is_waited_for() {
    succeeds open_mpi -n 1 sh -c 'LEAT_LOG=debug exec hello 2>log' : \
        -n 1 sh -c 'until grep -qs "asking PMIx again" log; do sleep 0.05; done; exec hello'
    expect_times 2 "of 2: hello from rank"
}

test_a_missing_rank_fails_only_the_futures_that_name_it() {
    OMPI_MCA_orte_allowed_exit_without_sync=1 succeeds open_mpi -n 2 pmix-rank missing : \
        -n 1 sh -c 'until [ -e done ]; do sleep 0.05; done'
}

# The ring and the barrier of finalize use 1, 2, 4, 6 and 7 at most.
test_only_the_addresses_in_use_are_fetched() {
    succeeds open_mpi -n 1 sh -c 'LEAT_LOG=debug exec hello' : -n 7 hello
    expect_times 1 "asking PMIx for rank 1"
    expect_times 0 "for rank 3"
    expect_times 0 "for rank 5"
}

test_a_rank_that_fails_to_start_tells_its_peers() {
    succeeds open_mpi -n 1 pmix-rank report : -n 1 env LEAT_SPIN=lots pmix-rank report
    expect_in "$output" "rank 1: EINVAL: leat_init: LEAT_SPIN=lots"
    [[ $output =~ rank\ 0:\ EINVAL:[^$'\n']*leat_init\ failed ]] || fail "$output"
}

test_a_ranks_children_are_not_that_rank() {
    succeeds open_mpi -n 2 pmix-rank children
    expect_times 1 "is that rank already"
    expect_times 1 "rank 0 of 1: hello"
    [[ $output =~ PMIx\ +available ]] || fail "$output"
}

test_a_second_program_on_a_rank_is_told_why_it_cannot_join() {
    [[ $("$open_mpirun" --version) == *") 4."* ]] || skip "only Open MPI 4 is known to refuse it"
    # shellcheck disable=SC2016 # for the ranks' shells
    fails open_mpi -n 2 sh -c 'hello && touch $PMIX_RANK &&
        until [ -e 0 ] && [ -e 1 ]; do sleep 0.05; done && hello'
    expect_in "$output" "launch each program on its own"
}

test_no_thread_takes_the_programs_signals() {
    succeeds open_mpi -n 2 pmix-rank signals
}

test_a_world_may_be_finalized_by_an_exit_handler() {
    succeeds open_mpi -n 2 pmix-rank finalize_at_exit
}

test_an_exit_without_finalize_ends_the_job() {
    fails open_mpi -n 2 pmix-rank exit_without_finalize
    expect_in "$output" "exiting improperly"
}

test_leat_run_comes_before_pmix() {
    succeeds open_mpi -n 2 leat-run -n 3 hello
    expect_times 6 "of 3: hello"
}

test_mpi_may_use_pmix_before_during_and_after() {
    need_program shared-pmix "Open MPI"
    succeeds open_mpi -n 2 shared-pmix
    expect_times 2 passed
    # Version 5 cannot start in a process that has connected to PMIx.
    [[ $("$open_mpirun" --version) == *") 4."* ]] || return 0
    succeeds open_mpi -n 2 shared-pmix leat-first
    expect_times 2 passed
}

"$1"
