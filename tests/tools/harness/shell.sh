# shellcheck shell=bash
# Shared by the tests that are shell functions: an empty working directory, and ways to end.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# expect_in TEXT PART
expect_in() {
    [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}
