/* Simulated descriptors and the clock. A loop sleeps and wakes by its own code, so one that arms
 * itself wrongly hangs here too. */
#ifndef LEAT_TESTS_SIM_KERNEL_H
#define LEAT_TESTS_SIM_KERNEL_H

#include <stdbool.h>

/* Before any process runs. */
void kernel_boot(int most_descriptors);

/* A descriptor of the running process, which closes it as it would any other. */
int kernel_open(void);
void kernel_set_readable(int fd, bool readable);
void kernel_hang_up(int fd);

#endif
