# The doubles of libibverbs and libmlx5, under the real sonames. Once one is loaded, a dlopen of
# that name finds it; loading fake-mlx5 loads both.

add_library(fake-verbs SHARED device.c events.c fabric.c memory.c post.c queues.c wire.c)
add_library(fake-mlx5 SHARED mlx5.c)
target_include_directories(fake-verbs PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fake-verbs PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(fake-mlx5 PUBLIC fake-verbs)
target_link_options(fake-verbs PRIVATE LINKER:-z,nodelete)
# Or else a test that names none of its symbols would be given the real one.
target_link_options(fake-mlx5 INTERFACE LINKER:--no-as-needed)
set_target_properties(fake-verbs PROPERTIES OUTPUT_NAME ibverbs)
set_target_properties(fake-mlx5 PROPERTIES OUTPUT_NAME mlx5)
set_target_properties(fake-verbs fake-mlx5 PROPERTIES
  SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${LEAT_TEST_BIN_DIR}/fake-verbs)

add_dependencies(leat_test_support fake-mlx5)
target_compile_definitions(leat_test_support PRIVATE VERBS_DOUBLE="$<TARGET_SONAME_FILE:fake-mlx5>")

leat_add_test(fake_verbs LIBRARIES fake-mlx5 SOURCES rules.c)
