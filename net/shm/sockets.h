/* What dialling and accepting have in common. */
#ifndef LEAT_NET_SHM_SOCKETS_H
#define LEAT_NET_SHM_SOCKETS_H

#include <sys/socket.h>
#include <sys/un.h>

#include "net/shm/state.h"

socklen_t shm_name_listener(struct sockaddr_un *name, const struct identity *identity, int peer);
int shm_open_socket(void);
void shm_close_socket(struct shm *shm, int *socket, const struct watch *watch);
/* Gives the process id as this namespace knows it, or 0. */
bool shm_is_our_user(const struct shm *shm, int socket, pid_t *pid);
void shm_warn_of_shortage(struct shm *shm, int status);

/* Fails the link, once what the peer had sent has been delivered. */
void shm_hang_up(struct shm_link *link);
/* For a link's `out_watch` and `in_watch`. */
void shm_on_out_socket(struct watch *watch);
void shm_on_in_socket(struct watch *watch);

#endif
