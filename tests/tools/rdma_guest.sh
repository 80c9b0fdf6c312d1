#!/usr/bin/env bash
# scripts/rdma-guest. A boot is slow, so one test checks all. The argument names the test to run.
# shellcheck source=tests/tools/harness/shell.sh
source "$(dirname "$0")/harness/shell.sh"

test_runs_a_command_with_two_working_devices() {
    command -v ibv_rc_pingpong >/dev/null || skip "there is no ibv_rc_pingpong (scripts/setup rdma)"
    mkdir 'a, b'
    cd 'a, b'
    cat >inside <<'END'
set -e
echo "$GIVEN, $LEAT_PASSED, ${WITHHELD-withheld}"
echo complaint >/dev/stderr
echo kept >written
echo lost >../written
echo "links:" $(ls /sys/class/net)
unshare -Urn sh -c 'ip link add left type veth && tc qdisc add dev left root netem'

ping_pong() { ibv_rc_pingpong --gid-idx 1 --iters 10 --size 20000 --chk "$@"; }
ping_pong --ib-dev rxe0 >server &
until grep -q ' 0A ' /proc/net/tcp /proc/net/tcp6; do kill -0 $! && sleep 0.1; done
ping_pong --ib-dev rxe1 127.0.0.1
wait $!

sleep 1000 &
exit 42
END
    status=0
    LEAT_PASSED=passed WITHHELD=leaked "$SOURCE_DIR/scripts/rdma-guest" --timeout 240 \
        --env "GIVEN=it's given" 'bash inside' >../output 2>../errors || status=$?
    output=$(<../output) errors=$(<../errors)
    ((status != 77)) || skip "$errors"
    ((status == 42)) || fail "it exited with $status: $output $errors"

    expect_in "$output" $'it\'s given, passed, withheld\nlinks: lo veth0 veth1\n'
    expect_in "$errors" complaint
    expect_in "$(<written)" kept
    [[ ! -e ../written ]] || fail "the guest wrote outside the current directory"
    expect_in "$output" "400000 bytes in"
    expect_in "$output" "GID ::ffff:192.0.2.2"
    expect_in "$(<server)" "10 iters in"
}

"$1"
