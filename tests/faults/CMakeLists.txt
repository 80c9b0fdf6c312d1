# Sick machines: resources that run out, ranks that are killed or stopped, and a long run.

add_library(leat_test_mix STATIC mix.c)
target_link_libraries(leat_test_mix PUBLIC leat_test_support)

leat_add_test(hardships LIBRARIES leat_test_mix TIMEOUT 180 SOURCES hardships.c)
add_dependencies(hardships leat-info)
leat_add_test(soak LIBRARIES leat_test_mix TIMEOUT 240 SOURCES soak.c)

# A copy of the library whose requests for resources go through scarcity.c.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scarcity.c)
file(STRINGS scarcity.c wrappers REGEX "^WRAP")
list(TRANSFORM wrappers REPLACE "^WRAP\\([^,]*, ([a-z_0-9]+),.*" "LINKER:--wrap=\\1")
add_library(leat_scarce SHARED scarcity.c)
target_link_libraries(leat_scarce PRIVATE leat_objects)
target_link_options(leat_scarce PRIVATE ${wrappers})
leat_add_test(resources LIBRARIES leat_test_mix leat_scarce TIMEOUT 300 SOURCES resources.c)

add_executable(sick-rank sick_rank.c)
target_link_libraries(sick-rank PRIVATE leat_test_mix leat)
add_dependencies(sick-rank leat-run)

function(add_kills name way ranks first_seed last_seed)
  add_test(NAME kills/${way}/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kills.sh
    ${PROJECT_BINARY_DIR} ${way} ${ranks} ${first_seed} ${last_seed})
  set_tests_properties(kills/${way}/${name} PROPERTIES TIMEOUT 300)
endfunction()

set(ways shm tcp tcp-uv)
if(LEAT_HAVE_VERBS)
  list(APPEND ways verbs-double verbs-dc)
  target_compile_definitions(leat_test_mix PUBLIC WITH_VERBS)
  target_link_libraries(resources PRIVATE fake-mlx5)
  target_link_libraries(soak PRIVATE fake-mlx5)
  target_link_options(soak PRIVATE LINKER:--no-as-needed)
endif()
foreach(way IN LISTS ways)
  add_kills(survivors_get_a_status ${way} 4 1 10)
endforeach()
add_kills(64_ranks_go_all_to_all shm 64 0 0)
add_kills(64_ranks_outlive_two_stops_and_a_kill tcp 64 1 1)
