# leat-bench, and the same program built on each peer library.

file(GLOB driver_sources CONFIGURE_DEPENDS *.c kernels/*.c)
# GCC vectorizes the loops that write and read faces only at this level. Unless they are aligned,
# where the linker puts them in each program changes a halo step by a third.
set_source_files_properties(payload.c strided/strided.c PROPERTIES
  COMPILE_OPTIONS "-O3;-falign-functions=64;-falign-loops=64")

# Builds NAME-bench from the driver and the backend in the folder NAME.
function(add_bench name library)
  file(GLOB backend_sources CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(${name}-bench ${ARGN} ${driver_sources} ${backend_sources})
  target_include_directories(${name}-bench PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${name}-bench PRIVATE BENCH_BACKEND_OPS="bench/${name}/ops.h")
  target_link_libraries(${name}-bench PRIVATE ${library})
  leat_strict_warnings(${name}-bench)
endfunction()

# The library does not export its cache, which is timed alone.
add_bench(leat leat strided/strided.c
  ${PROJECT_SOURCE_DIR}/mem/rcache.c ${PROJECT_SOURCE_DIR}/mem/range.c
  ${PROJECT_SOURCE_DIR}/mem/pin_table.c ${PROJECT_SOURCE_DIR}/mem/pages.c)
target_sources(leat-bench PRIVATE ${PROJECT_SOURCE_DIR}/runtime/context.S)
target_link_libraries(leat-bench PRIVATE Threads::Threads PkgConfig::IO)
# Static, so that it is called as directly as Leat's switch. The sanitizers know neither's stacks.
find_library(BOOST_CONTEXT libboost_context.a)
if(BOOST_CONTEXT AND NOT LEAT_SANITIZE)
  target_link_libraries(leat-bench PRIVATE ${BOOST_CONTEXT})
  target_link_options(leat-bench PRIVATE LINKER:-u,jump_fcontext,-u,make_fcontext)
endif()
install(TARGETS leat-bench)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.c)
add_executable(overhead-bench
  overhead/main.c overhead/setups.c ${kernel_sources} leat/backend.c fail.c payload.c size.c)
target_include_directories(overhead-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(overhead-bench PRIVATE BENCH_BACKEND_OPS="bench/leat/ops.h")
target_link_libraries(overhead-bench PRIVATE leat)
leat_strict_warnings(overhead-bench)

add_executable(instructions-bench instructions/main.c fail.c)
target_include_directories(instructions-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(instructions-bench PRIVATE leat)
leat_strict_warnings(instructions-bench)

if(LEAT_CUDA_PROGRAMS)
  add_executable(gpu-bench gpu/halo.c gpu/main.c gpu/message.c gpu/side.c fail.c size.c)
  leat_add_kernels(gpu-bench gpu/faces.cu)
  target_include_directories(gpu-bench PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(gpu-bench PRIVATE leat CUDA::cudart Threads::Threads)
  leat_strict_warnings(gpu-bench)
endif()

# The others are optional, and are built only when named.
add_bench(sockets "" EXCLUDE_FROM_ALL launcher/launcher.c)
pkg_check_modules(BENCH_UCX QUIET IMPORTED_TARGET ucx)
if(BENCH_UCX_FOUND)
  add_bench(ucx PkgConfig::BENCH_UCX EXCLUDE_FROM_ALL launcher/launcher.c)
endif()
pkg_check_modules(BENCH_MPI QUIET IMPORTED_TARGET ompi-c)
if(BENCH_MPI_FOUND)
  add_bench(mpi PkgConfig::BENCH_MPI EXCLUDE_FROM_ALL strided/strided.c)
endif()
