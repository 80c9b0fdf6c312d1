#!/usr/bin/env bash
# The helper scripts. The argument names the test to run.
# shellcheck source=tests/tools/harness/shell.sh
source "$(dirname "$0")/harness/shell.sh"

# A machine whose PATH holds stand-ins for the build's needs, and no package manager.
make_machine() {
    mkdir bin
    ln -s "$(command -v bash)" "$(command -v cat)" "$(command -v env)" bin
    for tool in "$@"; do
        printf '#!/bin/sh\n' >"bin/$tool"
        chmod +x "bin/$tool"
    done
}

setup() {
    CC=cc PATH=$scratch/bin "$SOURCE_DIR/scripts/setup" "$@" 2>&1
}

test_setup_does_nothing_when_nothing_is_missing() {
    make_machine cc make cmake pkg-config
    expect_in "$(setup build)" "nothing is missing"
}

test_setup_lists_what_is_missing_where_it_cannot_install() {
    make_machine cc make pkg-config
    if output=$(setup); then fail "it succeeded"; fi
    expect_in "$output" "CMake 3.20"
    [[ $output != *hwloc* ]]
}

test_setup_announces_and_installs_only_what_is_missing() {
    [[ -e /etc/debian_version ]] || skip "not Debian or Ubuntu"
    make_machine cc make pkg-config sudo apt-get
    cat >>bin/sudo <<<'exec "$@"'
    cat >>bin/apt-get <<'END'
echo "apt-get $*"
case $* in *install*) /bin/cp bin/make bin/cmake ;; esac
END
    output=$(setup build)
    expect_in "$output" $'installing these packages:\n  cmake '
    expect_in "$output." "install -y --no-install-recommends cmake."
}

test_setup_refuses_an_unknown_group() {
    make_machine
    if output=$(setup everything); then fail "it succeeded"; fi
    expect_in "$output" "unknown group or option 'everything'"
}

# may_include FILE HEADER
may_include() {
    mkdir -p include runtime mem net/ip net/shm net/tcp gpu world
    touch include/leat.h {runtime,mem,net,net/ip,net/shm,net/tcp,gpu,world}/a.h
    echo "#include $2" >"$1"
    awk -f "$SOURCE_DIR/scripts/lint-includes.awk" "$1"
}

test_the_include_check_accepts_the_right_direction() {
    may_include runtime/x.c '"leat.h"'
    may_include runtime/x.c '<sys/mman.h>'
    may_include mem/x.c '"runtime/a.h"'
    may_include gpu/x.c '"mem/a.h"'
    may_include net/shm/x.c '"net/a.h"'
    may_include net/shm/x.c '"net/shm/a.h"'
    may_include net/tcp/x.c '"net/ip/a.h"'
    may_include world/x.c '"net/tcp/a.h"'
}

test_the_include_check_refuses_every_wrong_direction() {
    while read -r file header; do
        if may_include "$file" "$header"; then fail "$file may include $header"; fi
    done <<'END'
runtime/x.c "mem/a.h"
runtime/x.c <mem/a.h>
mem/x.c "net/a.h"
net/x.c "gpu/a.h"
gpu/x.c "net/a.h"
net/x.c "world/a.h"
net/shm/x.c "net/tcp/a.h"
net/ip/x.c "net/tcp/a.h"
include/x.h "runtime/a.h"
mem/x.c "a.h"
net/shm/x.c "../a.h"
END
}

"$1"
