# Tests of the GPU example and benchmarks, and the list of what scripts/gpu-check packs.

add_spoilt(halo3d-cuda spoil_send.c leat_prep_send)
add_spoilt(gpu-bench spoil_send.c leat_prep_send)

get_property(suites GLOBAL PROPERTY LEAT_GPU_SUITES)
set(programs on-gpu leat-run leat-info halo3d-cuda gpu-bench)
add_custom_target(gpu-check-parts)
add_dependencies(gpu-check-parts ${suites} ${programs})
add_dependencies(gpu-tests gpu-check-parts halo3d-cuda-spoilt gpu-bench-spoilt)

set(parts "double $<TARGET_FILE:cuda-double-driver>\ndouble $<TARGET_FILE:cuda-double-runtime>\n")
foreach(program IN LISTS programs)
  string(APPEND parts "program $<TARGET_FILE:${program}>\n")
endforeach()
foreach(suite IN LISTS suites)
  string(APPEND parts "suite $<TARGET_FILE:${suite}>\n")
endforeach()
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/gpu-check-parts.txt CONTENT "${parts}")

set(folders BIN_DIR=${LEAT_BIN_DIR} TEST_BIN_DIR=${LEAT_TEST_BIN_DIR})
add_shell_tests(gpu_programs ${folders})
# Programs built with a sanitizer are not ones to pack.
if(NOT LEAT_SANITIZE)
  add_shell_tests(gpu_check ${folders} BINARY_DIR=${PROJECT_BINARY_DIR})
endif()
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS gpu)
