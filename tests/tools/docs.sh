#!/usr/bin/env bash
# That the manual says what the programs do. The argument names the test to run.
# shellcheck source=tests/tools/harness/shell.sh
source "$(dirname "$0")/harness/shell.sh"

test_the_settings_page_has_the_current_table() {
    diff <(grep '^|' "$SOURCE_DIR/docs/settings.md") <("$BINARY_DIR/bin/leat-info" --markdown)
}

test_the_counters_on_the_page_are_those_that_exist() {
    diff <(grep -oE '"[a-z]+\.[a-z_]+"' "$SOURCE_DIR/runtime/counter.h" | tr -d '"' | sort) \
        <(grep '^|' "$SOURCE_DIR/docs/running.md" | grep -oE $'\x60[a-z]+\\.[a-z_]+\x60' |
            tr -d $'\x60' | sort)
}

test_the_readme_program_builds_and_runs() {
    awk '/^```/ { inside = /c$/; next } inside' "$SOURCE_DIR/README.md" >ring.c
    "$CC" -std=c11 -Wall -Werror "-I$SOURCE_DIR/include" ring.c "-L$BINARY_DIR/lib" -lleat \
        "-Wl,-rpath,$BINARY_DIR/lib" -o ring
    expect_in "$("$BINARY_DIR/bin/leat-run" -n 3 ./ring)" "rank 0 heard from rank 2"
}

"$1"
