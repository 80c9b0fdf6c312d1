/* The exchange that refreshes a part's ghosts from the ranks that own them. */
#ifndef MESH_EXCHANGE_H
#define MESH_EXCHANGE_H

#include <leat.h>

#include "examples/mesh/part.h"

struct exchange {
    leat_future all; /* submit it in each step */
    int neighbours;
    struct message *messages;
    leat_future **members;
};

/* `values` has a double for each local number. */
void exchange_create(struct exchange *exchange, const struct part *part, int ranks, double *values);
void exchange_destroy(struct exchange *exchange);

#endif
