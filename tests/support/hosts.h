/* Hosts for a test: network namespaces, which Leat takes for different machines. Each has no name,
 * and ends with the test's process however that ends. An ordinary user gets them inside a user
 * namespace. Nothing here changes the namespace that the test was started in.
 *
 * In a shell line, `on-host N COMMAND...` runs the command on host N. */
#ifndef LEAT_TESTS_SUPPORT_HOSTS_H
#define LEAT_TESTS_SUPPORT_HOSTS_H

#include <stdbool.h>

/* The switch runs no rank. What it drops, no host is told of. */
enum { SWITCH = -1, MAX_HOSTS = 16 };

/* Makes hosts that have only loopback, or skips the test. Later calls speak of these. */
void hosts_make(int count);

/* Gives the host an interface with addresses such as "10.1.0.1/24 fd01::1/64". Interfaces of the
 * same name share a network. On the switch, the port for eth0 of host 1 is eth0-1. */
void host_plug(int host, const char *interface, const char *addresses);

/* Gives each host N an eth0 with the address 10.1.0.(N + 1). */
void hosts_plug_all(void);

/* Runs a shell line there. The first fails the test if the line does. */
__attribute__((format(printf, 2, 3))) void host_run(int host, const char *format, ...);
bool host_try(int host, const char *line);

/* Moves the calling process there. It must have one thread. */
void host_enter(int host);

/* Ends all hosts now, rather than at exit. */
void hosts_end(void);

#endif
