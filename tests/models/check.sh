#!/usr/bin/env bash
# Usage: check.sh MODEL
# Searches the whole of a model, and then of each variant that lacks one step, which must fail.
set -euo pipefail
models=$(dirname "$(readlink -f "$0")")

if ! command -v spin >/dev/null; then
    echo "skipped: spin is not installed"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$models"/*.pml "$work"
cd "$work"

spin -a "$1.pml"
cc -O1 -w -DSAFETY -DNOFAIR -o pan pan.c

verdict() {
    WITHOUT=$1 ./pan -m100000 -w22 >result || true
    if grep -Eq 'max search depth too small|out of memory' result; then
        echo incomplete
    else
        sed -n 's/.*errors: \([0-9]*\)$/\1/p' result
    fi
}

if [[ $(verdict 0) != 0 ]]; then
    cat result
    exit 1
fi
echo "$1: no error in $(awk '/states, stored/ { print $1 }' result) states"

steps=$(sed -n 's/.*steps: \([0-9]*\).*/\1/p' "$1.pml")
for ((step = 1; step <= steps; step++)); do
    if [[ $(verdict "$step") != 1 ]]; then
        echo "$1: nothing goes wrong without step $step" >&2
        exit 1
    fi
done
echo "$1: each of its $steps steps is needed"
