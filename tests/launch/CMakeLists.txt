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

if(PMIX_FOUND)
  add_rank_program(pmix-rank pmix_rank.c rank.c)
  add_library(fake-pmix SHARED fake_pmix.c)
  target_include_directories(fake-pmix SYSTEM PRIVATE ${PMIX_INCLUDE_DIRS})
  target_link_libraries(fake-pmix PRIVATE Threads::Threads)
  set_target_properties(fake-pmix PROPERTIES
    OUTPUT_NAME pmix SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${LEAT_TEST_BIN_DIR}/fake-pmix)
  if(ompi-c_FOUND)
    add_rank_program(shared-pmix shared_pmix.c rank.c)
    target_link_libraries(shared-pmix PRIVATE PkgConfig::ompi-c)
  endif()
endif()
add_shell_tests(pmix ${programs})
add_shell_tests(directory ${programs})
add_shell_tests(unjoinable ${programs})

get_directory_property(threaded TESTS)
list(FILTER threaded INCLUDE REGEX "^directory/")
set_tests_properties(${threaded} PROPERTIES LABELS threads)
if(PMIX_FOUND)
  add_dependencies(threads-tests pmix-rank fake-pmix)
endif()
