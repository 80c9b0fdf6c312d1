# The verbs transport. What needs a real provider runs through on_device.sh: on this machine's RDMA
# devices if it has any, and otherwise in the guest. A launch there is slow, so each test is a suite.

add_executable(verbs fixture.c memory.c traffic.c wire.c)
target_link_libraries(verbs PRIVATE leat_test_support leat leat_test_sanitizers)

# Under a sanitizer the guest would take too long; the double covers that.
if(NOT LEAT_SANITIZE)
  foreach(part transport wire programs sample)
    add_test(NAME verbs/${part}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_device.sh ${PROJECT_BINARY_DIR} ${part})
    set_tests_properties(verbs/${part} PROPERTIES
      LABELS guest TIMEOUT 900 SKIP_RETURN_CODE 77 RESOURCE_LOCK guest)
  endforeach()
endif()

leat_add_test(verbs_units INTERNAL SOURCES offers.c)
leat_add_test(verbs_double LIBRARIES leat_test_support fake-mlx5 SOURCES double.c fixture.c)
