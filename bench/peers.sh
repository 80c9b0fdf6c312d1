# shellcheck shell=bash
# Gets, builds and starts the peers. scripts/bench sources this, and provides say, die, quietly,
# configured, leat_run and hosts.

tcp_peers=(ucx-tcp ucx-put mpi-tcp mpi-ucx-tcp)
# shellcheck disable=SC2034 # scripts/bench reads it
known_peers=(ucx mpi-sm mpi-ucx ucx-copy mpi-copy "${tcp_peers[@]}" mpi-ucx-verbs)

conda_packages=(ucx=1.22 openmpi=5)
conda_prefix=
peer_build=
peer_cpus=()
isolate=() # the start of a command that runs the rest with no interface but loopback

transport_of() {
    if [[ $1 == *-verbs ]]; then
        echo verbs
    elif [[ " ${tcp_peers[*]} " == *" $1 "* ]]; then
        echo tcp
    else
        echo shm
    fi
}

# get_peers USE_SYSTEM
get_peers() {
    if ! $1 && command -v micromamba >/dev/null; then
        local name="${conda_packages[*]}"
        conda_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/leat/${name//[ =]/-}
        # The marker tells a whole installation from one that was interrupted.
        [[ ! -e $conda_prefix/.complete ]] || return 0
        say "installing ${conda_packages[*]} from conda-forge into $conda_prefix"
        if (quietly micromamba create --yes --prefix "$conda_prefix" --override-channels \
            --channel conda-forge "${conda_packages[@]}"); then
            touch "$conda_prefix/.complete"
            return
        fi
        say "that failed, so the system's packages are used"
        conda_prefix=
    fi
    scripts/setup bench >&2
}

# build_peers LEAT_BUILD
# They get Leat's compiler and flags, but a tree of their own, so that Leat never picks up a library
# from the conda prefix.
build_peers() {
    local search=${PKG_CONFIG_PATH:-} choices=() name
    peer_build=$1/peers-system
    if [[ -n $conda_prefix ]]; then
        peer_build=$1/peers-${conda_prefix##*/}
        search=$conda_prefix/lib/pkgconfig${search:+:$search}
    fi
    for name in CMAKE_BUILD_TYPE CMAKE_C_COMPILER CMAKE_C_FLAGS; do
        choices+=("-D$name=$(configured "$name")")
    done
    say "building the peers' programs in $peer_build"
    quietly env PKG_CONFIG_PATH="$search" \
        cmake -S . -B "$peer_build" -DBUILD_TESTING=OFF "${choices[@]}"
    quietly cmake --build "$peer_build" --parallel "$(nproc)" --target ucx-bench mpi-bench
}

# mpirun listens on every address whatever it is told, and version 5 refuses to use loopback where
# there is another interface. A network namespace of its own settles both. Every program gets
# one, so that all have the same TCP settings and no firewall rules.
isolate_network() {
    # shellcheck disable=SC2016 # for the inner shell
    local up='PATH=$PATH:/sbin ip link set lo up'
    # Leat picks reno on loopback, where it is the fastest. This gives the peers the same.
    local reno='{ echo reno >/proc/sys/net/ipv4/tcp_congestion_control || :; } 2>/dev/null'
    local enter=(--net sh -c "$up && $reno && exec \"\$@\"" sh)
    isolate=(unshare "${enter[@]}")
    ((EUID == 0)) || isolate=(unshare --map-current-user --keep-caps "${enter[@]}")
    if ! "${isolate[@]}" true 2>/dev/null; then
        isolate=()
        say "cannot make a network namespace, which takes unshare, ip and permission."
        say "If mpirun finds no interface, name one in PRTE_MCA_prte_if_include, or run no MPI."
    fi
}

prepare_peers() {
    export UCX_VFS_ENABLE=n OMPI_MCA_coll=^ucc,hcoll
    # hwloc would otherwise try to connect to X displays.
    export HWLOC_COMPONENTS=-gl
    if ((EUID == 0)); then
        export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    fi
}

# confine_peers CPUS_OF_RANK_0 CPUS_OF_RANK_1
# Holds their data to shared memory or loopback, and their start-up to loopback, PMIx's own default.
confine_peers() {
    peer_cpus=("$@")
    export UCX_TLS=sm,self
    export OMPI_MCA_btl_tcp_if_include=lo
    export PRTE_MCA_prte_if_include=${PRTE_MCA_prte_if_include:-lo}
    export OMPI_MCA_oob_tcp_if_include=$PRTE_MCA_prte_if_include # Open MPI 4's name for it
}

# run_on_hosts PROGRAM ARGUMENT...
# Leat joins mpirun through PMIx, and must find the library that this mpirun has.
# shellcheck disable=SC2154 # scripts/bench sets hosts
run_on_hosts() {
    local name options=()
    for name in $(compgen -e | grep -E '^(LEAT|UCX|HWLOC)_'); do options+=(-x "$name"); done
    if [[ -n $conda_prefix ]]; then
        options+=(--prefix "$conda_prefix" -x "LD_PRELOAD=$conda_prefix/lib/libpmix.so.2")
    fi
    "${conda_prefix:+$conda_prefix/bin/}mpirun" --host "$hosts" -n 2 --map-by node --bind-to core \
        "${options[@]}" "$@" </dev/null
}

# taskset puts the ranks where leat-run would; mpirun's own binding may choose other cores.
run_mpi() {
    if [[ -n $hosts ]]; then
        run_on_hosts "$peer_build/bin/mpi-bench" "$@"
        return
    fi
    "${isolate[@]}" "${conda_prefix:+$conda_prefix/bin/}mpirun" --host localhost:2 --bind-to none \
        -n 1 taskset -c "${peer_cpus[0]}" "$peer_build/bin/mpi-bench" "$@" : \
        -n 1 taskset -c "${peer_cpus[1]}" "$peer_build/bin/mpi-bench" "$@" </dev/null
}

# Open MPI 4 calls its shared memory vader, and 5 accepts that name too.
run_mpi_sm() {
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=^ucx run_mpi "$@"
}

# Without "any", Open MPI declines to use UCX on a host that has no RDMA card.
# run_mpi_ucx ONE_SIDED_COMPONENTS OPTION...
run_mpi_ucx() {
    OMPI_MCA_pml=ucx OMPI_MCA_btl=self OMPI_MCA_osc=$1 \
        OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any run_mpi "${@:2}"
}

ucx_over_tcp() {
    if [[ -n $hosts ]]; then UCX_TLS=tcp,self "$@"; else UCX_TLS=tcp,self UCX_NET_DEVICES=lo "$@"; fi
}

# By default UCX sends long messages in 8 KiB pieces, at a third of the bandwidth that it can reach.
with_long_segments() {
    UCX_TCP_TX_SEG_SIZE=1M UCX_TCP_RX_SEG_SIZE=1M "$@"
}

# run_peer NAME OPTION...
# On a row for pool memory, a peer counts with whichever memory serves it better. But Open MPI shares
# the windows that it allocates whatever the transport, so over TCP it has only malloc's.
run_peer() {
    local both=("${@:2}" --memory "pool,malloc") heap=("${@:2}" --memory malloc)
    case $1 in
    ucx) leat_run "$peer_build/bin/ucx-bench" "${both[@]}" ;;
    ucx-copy) UCX_TLS=posix,sysv,self run_peer ucx "${@:2}" ;;
    mpi-sm) run_mpi_sm "${both[@]}" ;;
    mpi-copy)
        OMPI_MCA_smsc=^cma OMPI_MCA_btl_vader_single_copy_mechanism=none run_mpi_sm "${both[@]}"
        ;;
    mpi-ucx) run_mpi_ucx sm,ucx "${both[@]}" ;;
    ucx-tcp) ucx_over_tcp with_long_segments run_peer ucx "${@:2}" ;;
    ucx-put) UCX_RNDV_SCHEME=put_zcopy ucx_over_tcp run_peer ucx "${@:2}" ;;
    mpi-tcp) OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_osc=^ucx,sm run_mpi "${heap[@]}" ;;
    mpi-ucx-tcp) ucx_over_tcp with_long_segments run_mpi_ucx ucx "${heap[@]}" ;;
    mpi-ucx-verbs) UCX_TLS=${UCX_TLS:-ib,self} run_mpi_ucx ucx "${heap[@]}" ;;
    esac
}
