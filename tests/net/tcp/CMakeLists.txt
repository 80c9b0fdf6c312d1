# What only the TCP transport does. Most of it runs on hosts that the test makes.

leat_add_test(tcp INTERNAL LIBRARIES leat_test_support SOURCES
  addresses.c busy.c confined.c connections.c failures.c fixture.c handover.c leaving.c
  strangers.c stream.c)

leat_add_test(tcp_units INTERNAL SOURCES decoders.c interface_list.c ranking.c)

leat_add_test(tcp_programs LIBRARIES leat_test_support SOURCES programs.c ../../tools/command.c)
add_dependencies(tcp_programs halo3d leat-info)
