# Tests of pools, regions and keys, on a world of one rank.

leat_add_test(mem LIBRARIES leat_test_fixture SOURCES pool.c regions.c)
leat_add_test(mem-threads LIBRARIES leat_test_fixture LABELS threads SERIAL pool_threads
  SOURCES pool_threads.c)
leat_add_test(mem-internal INTERNAL LIBRARIES leat_test_fixture SOURCES arena.c revocation.c)
