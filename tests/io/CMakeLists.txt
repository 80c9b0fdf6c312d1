# Tests of files, streams, offloaded work and life inside libuv.

leat_add_test(io LIBRARIES leat_test_fixture PkgConfig::IO TIMEOUT 30 SOURCES
  engines.c files.c processes.c streams.c)
leat_add_test(io-threads LIBRARIES leat_test_fixture PkgConfig::IO LABELS threads TIMEOUT 30 SOURCES
  engines.c attach.c hand_over.c offload.c)
leat_add_test(io-confined LIBRARIES leat_test_support TIMEOUT 30 SOURCES denied.c)
leat_add_test(io-examples SOURCES examples.c ${PROJECT_SOURCE_DIR}/tests/tools/command.c)
add_dependencies(io-examples pipeline with-uv)
