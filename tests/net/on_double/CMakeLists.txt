# What only the double can show of the verbs transport. tests/gpu builds gpudirect.c.

leat_add_test(verbs_double LIBRARIES leat_test_support fake-mlx5 SOURCES dc.c devices.c failures.c)
