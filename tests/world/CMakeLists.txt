# Init, finalize, several worlds in a process, and several loops in a world.

leat_add_test(world LIBRARIES leat_test_support PkgConfig::HWLOC LABELS threads SOURCES
  dump.c finalize.c init.c parked.c per_core.c stall.c timeline.c trace.c worlds.c)
