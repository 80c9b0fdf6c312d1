#!/usr/bin/env bash
# What `cmake --install` gives an outside user. The argument names the test to run.
# shellcheck source=tests/tools/harness/shell.sh
source "$(dirname "$0")/harness/shell.sh"

# Moved after installing, so that a recorded path would show.
prefix=$scratch/moved
libdir=$prefix/${LIBDIR:?}
install_and_move() {
    [[ $LIBDIR != /* ]] || skip "the library's folder is not under the prefix"
    DESTDIR=$scratch/staging "$CMAKE" --install "$BINARY_DIR" --prefix /leat >/dev/null
    mv staging/leat "$prefix"
    unset LD_LIBRARY_PATH
}

expect_greeting_from() {
    expect_in "$("$prefix/bin/leat-run" -n 2 "$1")" "rank 1 of 2: hello from rank 0"
}

# configure_user VERSION
configure_user() {
    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(User C)
find_package(Leat $1 REQUIRED PATHS "$libdir/cmake" NO_DEFAULT_PATH)
add_executable(hello "$SOURCE_DIR/examples/hello.c")
target_link_libraries(hello Leat::leat)
END
    "$CMAKE" -S . -B build
}

test_a_program_builds_through_pkg_config() {
    export PKG_CONFIG_LIBDIR=$libdir/pkgconfig
    pkg-config --exact-version "$VERSION" leat
    read -ra flags < <(pkg-config --cflags --libs leat)
    "$CC" -std=c11 -Wall -Wpedantic -Werror "$SOURCE_DIR/examples/hello.c" "${flags[@]}" \
        "-Wl,-rpath,$(pkg-config --variable libdir leat)" -o hello
    expect_greeting_from ./hello
}

test_a_libuv_program_builds_through_pkg_config() {
    read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs leat libuv)
    "$CC" -Wall -Werror "$SOURCE_DIR/examples/with_uv.c" "${flags[@]}" "-Wl,-rpath,$libdir" -o with-uv
    expect_in "$(./with-uv)" "tick 3"
}

test_a_program_builds_through_find_package() {
    configure_user "$VERSION"
    "$CMAKE" --build build
    expect_greeting_from build/hello
}

test_find_package_refuses_a_version_that_is_too_new() {
    if output=$(configure_user 99.0 2>&1); then fail "it was accepted"; fi
    expect_in "$output" "version: $VERSION"
}

test_the_tools_run_from_any_prefix() {
    "$prefix/bin/leat-info"
    "$prefix/bin/leat-run" -n 2 "$prefix/bin/leat-bench" --quick --test latency
    expect_in "$(ldd "$prefix/bin/leat-bench")" "libleat.so.0 => $prefix/"
}

test_the_exports_are_exactly_the_headers_functions_and_all_versioned() {
    # Preprocessing drops the comments, and the grep the function types.
    read -ra flags < <(pkg-config --cflags libuv)
    "$CC" -E -P "-I$prefix/include" "${flags[@]}" -include leat.h -include leat/cuda.h \
        "$prefix/include/leat/uv.h" |
        grep -v '^typedef' | grep -oE '\bleat_[a-z0-9_]+\(' | tr -d '(' | sort >declared
    [[ -s declared ]]
    # A symbol without a version keeps a mark, and so matches no declaration.
    nm --dynamic --defined-only --with-symbol-versions "$libdir/libleat.so" |
        awk '$2 != "A" { print (sub(/@@LEAT_[0-9.]+$/, "", $3) ? $3 : $3 " (unversioned)") }' |
        sort >exported
    diff declared exported
}

install_and_move
"$1"
