# The verbs transport on the double, in DC, or in RC and DC alike. tests/gpu builds gpudirect.c.

leat_add_test(verbs_modes LIBRARIES leat_test_support fake-mlx5
  SOURCES dc.c devices.c failures.c limits.c)
