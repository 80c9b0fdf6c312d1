# The protocols for waking and revoking, as models for spin. They use none of the build.

if(NOT LEAT_SANITIZE)
  foreach(model doorbell revocation sleep)
    add_test(NAME models/${model} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${model})
    set_tests_properties(models/${model} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
  endforeach()
endif()
