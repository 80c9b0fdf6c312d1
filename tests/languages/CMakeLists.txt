# The installed library, from C++, Fortran and Python. Each test looks for its own compiler.

# A library built with a sanitizer is not one that an outside program could load as it is.
if(NOT LEAT_SANITIZE)
  add_shell_tests(languages BIN_DIR=${LEAT_BIN_DIR} TEST_BIN_DIR=${LEAT_TEST_BIN_DIR}
    BINARY_DIR=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND} LIBDIR=${CMAKE_INSTALL_LIBDIR})
endif()
