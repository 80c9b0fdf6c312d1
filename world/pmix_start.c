/* A rank listens before it publishes, so here too a refused connection can only mean a death. */
#include "world/pmix_start.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "runtime/error.h"
#include "runtime/loop.h"
#include "world/contacts.h"
#include "world/pmix_directory.h"

static int complete_job(leat_world *world, const struct seat *seat, const struct card *card)
{
    struct job *job = &world->job;
    int status = 0;

    job->one_host = seat->placement.one_host;
    job->unexpected_limit = card->unexpected_limit;
    job->announce_limit = card->announce_limit;
    world->local_rank = seat->placement.local_rank;
    world->memory.key_salt = seat->salt;

    /* Whether a peer on this host has shm is not known yet, so one of the others opens anyway. */
    uint64_t allowed = card->identity.transports, wanted = allowed & NETWORK_TRANSPORTS;
    if (job->one_host && allowed & TRANSPORT_SHM && allowed & TRANSPORT_TCP)
        wanted = TRANSPORT_TCP;
    if (wanted)
        status = contacts_open(world, wanted);
    else if (!job->one_host)
        status = error_set(
            -EHOSTUNREACH,
            "the ranks are on different hosts, and LEAT_TRANSPORTS leaves out tcp and verbs");
    if (status < 0)
        return status;
    return pmix_directory_open(&job->directory, seat->key, card, &world->loops[0]->log);
}

static int publish(const char *key, const struct card *card, const void *rest, size_t length)
{
    uint8_t bytes[sizeof *card + MAX_CONTACT_LENGTH];

    memcpy(bytes, card, sizeof *card);
    memcpy(bytes + sizeof *card, rest, length);
    return pmix_library_publish(key, bytes, sizeof *card + length);
}

int pmix_start(leat_world *world, const struct seat *seat, struct card *card)
{
    char cause[ERROR_TEXT_SIZE];

    world->has_seat = true;
    if (card->status == 0)
        card->status = complete_job(world, seat, card);
    if (card->status == 0)
        return publish(seat->key, card, world->own_contact, world->job.self.contact_length);
    snprintf(cause, sizeof cause, "%s", leat_last_error());
    publish(seat->key, card, cause, strlen(cause));
    return error_set(card->status, "%s", cause);
}
