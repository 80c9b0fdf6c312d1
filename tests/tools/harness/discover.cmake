# Read by CTest: asks a Criterion program for its cases and adds a test for each, so that each has
# a timeout and a verdict of its own. Further arguments name the suites whose cases run alone.

function(leat_discover name command timeout labels)
  execute_process(COMMAND ${command} --list --ascii
    OUTPUT_VARIABLE listing ERROR_QUIET TIMEOUT 60)
  string(REPLACE "\n" ";" lines "${listing}")

  set(cases)
  foreach(line IN LISTS lines)
    if(line MATCHES "^([A-Za-z0-9_]+): [0-9]+ test")
      set(suite ${CMAKE_MATCH_1})
    elseif(line MATCHES "^[^ ]+ ([A-Za-z0-9_]+)")
      list(APPEND cases ${suite}/${CMAKE_MATCH_1})
    endif()
  endforeach()

  foreach(case IN LISTS cases)
    add_test(${name}/${case} ${command} --jobs 1 --filter ${case})
    # Criterion exits 0 after a skip; only its closing line tells a skip from a pass.
    set_tests_properties(${name}/${case} PROPERTIES
      TIMEOUT ${timeout} LABELS "${labels}" SKIP_REGULAR_EXPRESSION "Synthesis: Tested: 0 ")
    string(REGEX REPLACE "/.*" "" suite ${case})
    list(FIND ARGN ${suite} position)
    if(position GREATER -1)
      set_tests_properties(${name}/${case} PROPERTIES RUN_SERIAL ON)
    endif()
  endforeach()

  # A program that is missing, broken or empty must not pass for one without failures.
  if(NOT cases)
    add_test(${name}/lists_its_cases ${command} --list)
    set_tests_properties(${name}/lists_its_cases PROPERTIES
      TIMEOUT ${timeout} LABELS "${labels}" PASS_REGULAR_EXPRESSION ": [0-9]+ test")
  endif()
endfunction()
