# shellcheck shell=bash
# Starts jobs with other projects' launchers. Sourcing this moves the test into namespaces of its
# own where it may make them, so that nothing listens outside and no process outlives it.
PATH=$BIN_DIR:$TEST_BIN_DIR:$PATH:/sbin:/usr/sbin

if [[ -z ${ISOLATED:-} ]]; then
    isolate=(unshare --net --uts --pid --kill-child --mount-proc)
    ((EUID == 0)) || isolate+=(--map-root-user)
    if "${isolate[@]}" ip link set lo up 2>/dev/null; then
        # shellcheck disable=SC2016 # for the inner shell
        ISOLATED=yes exec "${isolate[@]}" sh -c 'ip link set lo up && "$@"' sh "$0" "$@"
    fi
fi
# shellcheck source=tests/tools/harness/shell.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tools/harness/shell.sh"

export TMPDIR=$scratch
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_oob_tcp_if_include=lo PRTE_MCA_prte_if_include=lo
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=^ucx
export OMPI_MCA_odls_base_sigkill_timeout=0
# Jobs in different PID namespaces get the same number, and their files in /dev/shm would clash.
export OMPI_MCA_btl_vader_backing_directory=$scratch OMPI_MCA_btl_sm_backing_directory=$scratch
export UCX_TLS=posix,self UCX_VFS_ENABLE=n
# hwloc would otherwise try to connect to X displays.
export HWLOC_COMPONENTS=-gl

# Each takes the arguments of mpirun, and merges the job's two outputs.
open_mpi() {
    timeout -k 5 60 "$open_mpirun" --oversubscribe --bind-to none "$@" </dev/null 2>&1
}

hydra() {
    timeout -k 5 60 mpiexec.hydra -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 "$@" \
        </dev/null 2>&1
}

# Names this host "one", and wires it to a new one, "two", where mpirun can start its daemon.
make_two_hosts() {
    [[ -n ${ISOLATED:-} ]] || skip "this user may not make namespaces"
    printf '127.0.0.1 localhost\n10.1.0.1 one\n10.1.0.2 two\n' >hosts
    mount --bind hosts /etc/hosts
    hostname one
    unshare --net --uts sh -c 'hostname two && touch made && exec sleep infinity' &
    until [[ -e made ]]; do sleep 0.01; done
    printf '#!/bin/sh\nshift\nexec nsenter --target %d --net --uts sh -c "$*"\n' $! >agent
    chmod +x agent
    ip link add eth0 type veth peer name eth0 netns $! || skip "this kernel has no veth"
    ip address add 10.1.0.1/24 dev eth0
    ip link set eth0 up
    ./agent two 'ip address add 10.1.0.2/24 dev eth0 && ip link set eth0 up && ip link set lo up'
    export OMPI_MCA_plm_rsh_agent=$scratch/agent PRTE_MCA_plm_ssh_agent=$scratch/agent
    export OMPI_MCA_oob_tcp_if_include=eth0 PRTE_MCA_prte_if_include=eth0
}

need_open_mpi() {
    open_mpirun=$(command -v mpirun.openmpi || command -v mpirun) || skip "there is no mpirun"
    [[ $("$open_mpirun" --version) == *Open* ]] || skip "mpirun is not Open MPI's"
}

need_hydra() {
    command -v mpiexec.hydra >/dev/null || skip "there is no mpiexec.hydra, MPICH's launcher"
}

# need_program NAME WHAT_IT_TAKES
need_program() {
    [[ -x $TEST_BIN_DIR/$1 ]] || skip "the build found no $2"
}

# Each runs a command and leaves what it wrote in $output.
succeeds() {
    output=$("$@" 2>&1) || fail "$* failed: $output"
}

fails() {
    if output=$("$@" 2>&1); then fail "$* succeeded: $output"; fi
}

# expect_times COUNT PART
# Ranks' lines may run together, so it does not count lines.
expect_times() {
    [[ $(grep -oF -- "$2" <<<"$output" | wc -l) == "$1" ]] ||
        fail "expected '$2' $1 times in: $output"
}
