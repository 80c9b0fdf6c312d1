# Jobs that another launcher starts: beside MPI, and under PMIx.

set(programs BIN_DIR=${LEAT_BIN_DIR} TEST_BIN_DIR=${LEAT_TEST_BIN_DIR})

# add_rank_program(NAME SOURCES... ): a program for a launcher to start.
function(add_rank_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE leat Threads::Threads)
endfunction()

foreach(mpi ompi-c mpich)
  pkg_check_modules(${mpi} QUIET IMPORTED_TARGET ${mpi})
  if(${mpi}_FOUND)
    add_rank_program(with-${mpi} ${PROJECT_SOURCE_DIR}/examples/with_mpi.c)
    add_rank_program(${mpi}-rank mpi_rank.c rank.c)
    target_link_libraries(with-${mpi} PRIVATE PkgConfig::${mpi})
    target_link_libraries(${mpi}-rank PRIVATE PkgConfig::${mpi})
  endif()
endforeach()
add_shell_tests(mpi ${programs})
