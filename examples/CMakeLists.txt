# The examples use only what an installed Leat offers.

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE Leat::leat)
leat_strict_warnings(hello)

add_executable(halo3d
  halo3d/check.c halo3d/field.c halo3d/grid.c halo3d/halo.c halo3d/heat.c halo3d/main.c
  halo3d/must.c halo3d/options.c)
target_include_directories(halo3d PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(halo3d PRIVATE Leat::leat m)
leat_strict_warnings(halo3d)

pkg_search_module(EXAMPLE_MPI QUIET IMPORTED_TARGET ompi-c mpich)
if(EXAMPLE_MPI_FOUND)
  add_executable(with-mpi with_mpi.c)
  target_link_libraries(with-mpi PRIVATE Leat::leat PkgConfig::EXAMPLE_MPI)
  leat_strict_warnings(with-mpi)
endif()

add_executable(with-uv with_uv.c)
target_link_libraries(with-uv PRIVATE Leat::leat PkgConfig::IO)
leat_strict_warnings(with-uv)

add_executable(pipeline pipeline/copy.c pipeline/main.c)
target_include_directories(pipeline PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(pipeline PRIVATE Leat::leat)
leat_strict_warnings(pipeline)
