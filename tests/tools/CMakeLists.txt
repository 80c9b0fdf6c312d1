# Tests of what a user runs: the tools, the examples, the installed package and the scripts.

add_executable(fake-rank fake_rank.c)
target_include_directories(fake-rank PRIVATE ${PROJECT_SOURCE_DIR})

# Builds NAME-spoilt: a program with SOURCE in front of FUNCTION, to show that its check can fail.
function(add_spoilt name source function)
  get_target_property(sources ${name} SOURCES)
  get_target_property(libraries ${name} LINK_LIBRARIES)
  get_target_property(folder ${name} SOURCE_DIR)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  add_executable(${name}-spoilt ${sources} ${source})
  add_dependencies(${name}-spoilt ${name})
  target_include_directories(${name}-spoilt PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}-spoilt PRIVATE ${libraries})
  target_link_options(${name}-spoilt PRIVATE LINKER:--wrap=${function})
endfunction()

add_spoilt(halo3d spoil_corner.c leat_prep_send)
add_spoilt(mesh spoil_index.c leat_layout_indexed)
add_spoilt(kv spoil_put.c leat_send)
if(TARGET omp-tasks)
  find_package(OpenMP QUIET COMPONENTS C)
  add_spoilt(omp-tasks spoil_tile.c leat_prep_get)
endif()

leat_add_test(launcher SOURCES command.c
  run_binding.c run_endings.c run_options.c run_rounds.c run_signals.c run_surroundings.c)
target_compile_definitions(launcher PRIVATE LEAT_VERSION_STRING="${PROJECT_VERSION}")
add_dependencies(launcher fake-rank)

leat_add_test(programs SOURCES command.c bench.c examples.c info.c killed.c TIMEOUT 120)
add_dependencies(programs hello halo3d halo3d-spoilt leat-bench leat-info overhead-bench
  instructions-bench)

leat_add_test(mesh_example SOURCES command.c mesh.c)
add_dependencies(mesh_example mesh mesh-spoilt)

add_test(NAME programs/bench/json_is_valid_and_has_every_test
  COMMAND ${CMAKE_COMMAND} -DBIN_DIR=${LEAT_BIN_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/bench_json.cmake)
set_tests_properties(programs/bench/json_is_valid_and_has_every_test PROPERTIES TIMEOUT 120)

# Adds a test for each test_* function of NAME.sh.
function(add_shell_tests name)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} cases REGEX "^test_[a-z0-9_]+\\(\\)")
  list(TRANSFORM cases REPLACE "^test_([a-z0-9_]+).*" "\\1")
  foreach(case IN LISTS cases)
    add_test(NAME ${name}/${case} COMMAND ${script} test_${case})
    set_tests_properties(${name}/${case} PROPERTIES
      TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT "SOURCE_DIR=${PROJECT_SOURCE_DIR};${ARGN}")
  endforeach()
endfunction()

add_shell_tests(task_examples BIN_DIR=${LEAT_BIN_DIR} TEST_BIN_DIR=${LEAT_TEST_BIN_DIR})
add_shell_tests(scripts)
add_shell_tests(bench_compare)
# A library built with a sanitizer is not one that an outside program could link as it is.
if(NOT LEAT_SANITIZE)
  set(build BINARY_DIR=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND} CPACK=${CMAKE_CPACK_COMMAND}
    CC=${CMAKE_C_COMPILER} LIBDIR=${CMAKE_INSTALL_LIBDIR} VERSION=${PROJECT_VERSION})
  add_shell_tests(install ${build})
  add_shell_tests(package ${build})
  set_tests_properties(package/a_program_builds_through_fetch_content PROPERTIES
    TIMEOUT 600 PROCESSORS 2)
  add_shell_tests(interface ${build})
  add_shell_tests(docs BINARY_DIR=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER}
    CMAKE=${CMAKE_COMMAND})
  # It runs none of the build's code, so once is enough. The first run downloads a kernel.
  add_shell_tests(rdma_guest)
  set_tests_properties(rdma_guest/runs_a_command_with_two_working_devices PROPERTIES
    TIMEOUT 600 PROCESSORS 2)
endif()
