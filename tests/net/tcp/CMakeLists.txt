# What only the TCP transport does.

leat_add_test(tcp_programs LIBRARIES leat_test_support SOURCES programs.c ../../tools/command.c)
add_dependencies(tcp_programs halo3d leat-info)
