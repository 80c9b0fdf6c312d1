#!/usr/bin/env bash
# Programs in other languages, built against an installed Leat. The argument names the test to run.
# shellcheck source=tests/launch/launchers.sh
source "$(dirname "$0")/../launch/launchers.sh"

here=$SOURCE_DIR/tests/languages
libdir=$scratch/leat/${LIBDIR:?}
read -ra cxx <<<"${CXX:-c++}"
read -ra fortran <<<"${FC:-gfortran}"

install_leat() {
    [[ $LIBDIR != /* ]] || skip "the library's folder is not under the prefix"
    DESTDIR=$scratch "$CMAKE" --install "$BINARY_DIR" --prefix /leat >/dev/null
    export PKG_CONFIG_PATH=$libdir/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    export LD_LIBRARY_PATH=$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# build_cxx SOURCE PACKAGE...
build_cxx() {
    command -v "${cxx[0]}" >/dev/null || skip "there is no C++ compiler, ${cxx[0]}"
    install_leat
    read -ra flags < <(pkg-config --cflags --libs leat "${@:2}")
    "${cxx[@]}" -std=c++17 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror \
        -DOMPI_SKIP_MPICXX "$here/$1" "${flags[@]}" -o program
}

passes_on_two_ranks() {
    for transport in shm tcp; do
        LEAT_TRANSPORTS=$transport succeeds "$scratch/leat/bin/leat-run" -n 2 "$@"
        expect_times 2 passed
    done
}

test_cxx_uses_futures_coroutines_and_libuv() {
    build_cxx futures.cpp libuv
    passes_on_two_ranks ./program
}

test_cxx_starts_leat_inside_mpi() {
    need_open_mpi
    pkg-config --exists ompi-c || skip "there are no headers of Open MPI"
    build_cxx with_mpi.cpp ompi-c
    succeeds open_mpi -n 2 ./program
    expect_times 2 passed
}

test_fortran_binds_to_the_library() {
    command -v "${fortran[0]}" >/dev/null || skip "there is no Fortran compiler, ${fortran[0]}"
    install_leat
    read -ra flags < <(pkg-config --libs leat)
    "${fortran[@]}" -std=f2018 -O2 -Wall -Werror "$here/exchange.f90" "${flags[@]}" -o program
    passes_on_two_ranks ./program
}

test_python_drives_a_loop_from_asyncio() {
    python3 -c 'import asyncio, ctypes' || skip "there is no python3 with asyncio and ctypes"
    install_leat
    passes_on_two_ranks python3 "$here/with_asyncio.py"
}

"$1"
