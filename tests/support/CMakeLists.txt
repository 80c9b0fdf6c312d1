# The harness for tests that need several ranks. Whoever links it supplies the library.

add_executable(on-host on_host.c)
target_include_directories(on-host PRIVATE ${PROJECT_SOURCE_DIR})

add_library(leat_test_support STATIC actor.c buffers.c check.c hosts.c job.c process.c variants.c)
add_dependencies(leat_test_support on-host)
target_include_directories(leat_test_support PUBLIC
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(leat_test_support PUBLIC PkgConfig::CRITERION Threads::Threads)
if(LEAT_COVERAGE)
  # The counts are written by exit handlers, which a forked rank would skip.
  target_compile_definitions(leat_test_support PRIVATE _exit=exit)
endif()
if(LEAT_SANITIZE)
  target_compile_definitions(leat_test_support PUBLIC UNDER_SANITIZER)
endif()
if(LEAT_SANITIZE MATCHES thread)
  target_compile_definitions(leat_test_support PRIVATE UNDER_TSAN)
endif()
