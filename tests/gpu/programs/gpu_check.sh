#!/usr/bin/env bash
# scripts/gpu-check, and the folder that it packs. The argument names the test to run.
# shellcheck source=tests/launch/launchers.sh
source "$(dirname "$0")/../../launch/launchers.sh"

pack() {
    command -v patchelf >/dev/null || skip "there is no patchelf"
    BUILD_DIR=$BINARY_DIR succeeds "$SOURCE_DIR/scripts/gpu-check" --no-build "$1"
}

# Makes `bare` the root of a machine with no library at all, and a network of loopback alone.
make_bare_machine() {
    local busybox
    [[ -n ${ISOLATED:-} ]] || skip "this user may not make namespaces"
    busybox=$(command -v busybox) || skip "there is no BusyBox"
    if ldd "$busybox" >/dev/null 2>&1; then skip "BusyBox is not linked statically"; fi
    mkdir -p bare/{bin,dev/shm,proc,sys,tmp}
    cp "$busybox" bare/bin/
    chroot bare /bin/busybox --install /bin
}

# The mounts end with the command, so removing the scratch folder cannot reach through them.
on_bare_machine() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount sh -ec 'mount --rbind /proc bare/proc && mount --rbind /sys bare/sys
        for device in null urandom; do
            touch bare/dev/$device && mount --bind /dev/$device bare/dev/$device
        done
        exec env -i PATH=/bin "$(command -v chroot)" bare "$@"' sh "$@"
}

test_the_folder_runs_on_a_bare_machine_and_does_not_pass_for_a_gpu() {
    make_bare_machine
    pack "bare/a folder"
    (($(du -sm "bare/a folder" | cut -f1) < 50)) || fail "the folder is too large"

    succeeds on_bare_machine "/a folder/run" --double info example bench cuda-double
    expect_in "$output" "matches the serial run"
    if grep -E 'verbs +available' <<<"$output"; then fail "leat-info found the double of verbs"; fi
    expect_in "$output" "PASSED on the test double, NOT on a GPU"

    fails on_bare_machine env TEST_GPU=double "/a folder/run"
    expect_in "$output" "a real GPU is wanted, but libcuda.so.1 is not installed"
    fails on_bare_machine env LD_LIBRARY_PATH="/a folder/cuda-double" "/a folder/run"
    expect_in "$output" "is the test double"
}

test_a_part_that_fails_fails_the_run() {
    pack packed
    rm packed/bin/halo3d-cuda
    fails packed/run --double example info
    expect_in "$output" "FAILED on the test double, NOT on a GPU: halo3d-cuda, 4 ranks"
    expect_in "$output" "==== leat-info"
    fails packed/run --double no-such-part
    expect_in "$output" Usage:
}

test_packing_overwrites_nothing() {
    mkdir taken
    touch taken/mine
    BUILD_DIR=$BINARY_DIR fails "$SOURCE_DIR/scripts/gpu-check" --no-build taken
    expect_in "$output" "is not empty"
}

"$1"
