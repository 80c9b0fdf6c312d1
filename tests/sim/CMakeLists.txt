# The simulator: machine/ stands in for the kernel and a device, network/ for the transports and the
# directory, and program/ is the random program with its checks.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS machine/*.c network/*.c program/*.c)
add_executable(leat-sim main.c scale.c ${sources})
target_link_libraries(leat-sim PRIVATE leat_objects)

# The linker leads these calls to machine/, so the library needs no hook.
foreach(call
    malloc calloc aligned_alloc realloc free mmap munmap madvise
    clock_gettime timerfd_create timerfd_settime sched_yield getrusage
    close eventfd eventfd_write epoll_create1 epoll_ctl epoll_wait poll ppoll __ppoll_chk
    memfd_create ftruncate fcntl fallocate syscall pthread_create)
  target_link_options(leat-sim PRIVATE LINKER:--wrap=${call})
endforeach()

add_shell_tests(sim SIM=${LEAT_TEST_BIN_DIR}/leat-sim "SANITIZE=${LEAT_SANITIZE}")
leat_add_test(addresses INTERNAL SOURCES addresses.c)
