# Tests of pools, regions and keys, on a world of one rank.

leat_add_test(mem LIBRARIES leat_test_fixture SOURCES pool.c regions.c)
leat_add_test(mem-threads LIBRARIES leat_test_fixture LABELS threads SERIAL pool_threads
  SOURCES pool_threads.c)
leat_add_test(mem-internal INTERNAL LIBRARIES leat_test_fixture SOURCES arena.c revocation.c)
leat_add_test(layouts INTERNAL LIBRARIES leat_test_support SOURCES layouts.c)
leat_add_test(mem-pools INTERNAL LIBRARIES leat_test_fixture
  SOURCES mappings.c pages.c pool_policy.c)
leat_add_test(mem-peers LIBRARIES leat_test_support SOURCES mappings.c pool_peers.c)
leat_add_test(rcache INTERNAL LIBRARIES leat_test_fixture
  SOURCES device.c device_pins.c leases.c rcache.c rcache_model.c)
leat_add_test(rcache-threads INTERNAL LIBRARIES leat_test_fixture LABELS threads
  SOURCES device.c pinner.c rcache_threads.c)
leat_add_test(fixed-io LIBRARIES leat_test_fixture SOURCES fixed_io.c)
add_dependencies(fixed-io leat-info)
