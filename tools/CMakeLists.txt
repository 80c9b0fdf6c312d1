# The command-line tools.

# The launcher shares a header with the library, and no code.
add_executable(leat-run
  run/binding.c run/blame.c run/job.c run/main.c run/options.c run/process.c run/ranks.c
  run/report.c run/rounds.c run/signals.c)
target_include_directories(leat-run PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(leat-run PRIVATE LEAT_VERSION_STRING="${PROJECT_VERSION}")
target_link_libraries(leat-run PRIVATE PkgConfig::HWLOC)
leat_strict_warnings(leat-run)
install(TARGETS leat-run)

# It reads the settings table and the probes, which libleat does not export.
add_executable(leat-info info.c info_registration.c)
target_link_libraries(leat-info PRIVATE leat_objects)
leat_strict_warnings(leat-info)
install(TARGETS leat-info)
