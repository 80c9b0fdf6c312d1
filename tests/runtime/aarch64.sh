#!/usr/bin/env bash
# Builds switch_check.c for aarch64 and runs it under emulation, with and without pointer signing.
here=$(dirname "$(readlink -f "$0")")
root=$here/../..
# shellcheck source=tests/tools/harness/shell.sh
source "$root/tests/tools/harness/shell.sh"

compiler=aarch64-linux-gnu-gcc
command -v $compiler >/dev/null || skip "there is no $compiler (Debian: gcc-aarch64-linux-gnu)"
[[ $($compiler -print-file-name=libc.a) == /* ]] ||
    skip "there is no C library for aarch64 (Debian: libc6-dev-arm64-cross)"
command -v qemu-aarch64 >/dev/null || skip "there is no qemu-aarch64 (Debian: qemu-user)"

for protection in none standard; do
    $compiler -O2 -Wall -Wextra -Werror -static -mbranch-protection=$protection -I"$root" \
        "$here/switch_check.c" "$root/runtime/context.S" -o check
    qemu-aarch64 ./check || fail "the switch is broken with -mbranch-protection=$protection"
done
