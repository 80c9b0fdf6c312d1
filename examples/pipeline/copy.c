/* The pieces are dealt out in turn to lanes. A lane is two coroutines, one that reads and sends and
 * one that receives and writes, and it ends at its first short piece. Each is plain sequential
 * code; while it awaits, the loop runs the others. */
#include "examples/pipeline/copy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { LANES_PER_WRITER = 4 };

/* One end of a lane. */
struct stage {
    leat_future coroutine;
    struct file *file;
    int peer;
    uint64_t tag;
    unsigned char *data;
    size_t capacity, length;
    int64_t offset, stride;
    uint64_t checksum;
};

void must_succeed(int64_t status, const char *subject)
{
    if (status >= 0)
        return;
    fprintf(stderr, "pipeline: %s: %s\n", subject, leat_last_error());
    exit(EXIT_FAILURE);
}

static void *must_allocate(void *memory)
{
    if (memory)
        return memory;
    fprintf(stderr, "pipeline: out of memory; try a smaller --piece\n");
    exit(EXIT_FAILURE);
}

/* Each byte is weighted by its place in the file, so the sum does not depend on the cutting. */
static int sum_piece(void *arg)
{
    struct stage *stage = arg;
    uint64_t sum = 0;

    for (size_t i = 0; i < stage->length; i++) {
        uint64_t weight = ((uint64_t)stage->offset + i + 1) * UINT64_C(0x9e3779b97f4a7c15);
        sum += (stage->data[i] + 1U) * (weight ^ weight >> 32);
    }
    stage->checksum = sum;
    return 0;
}

/* Passes the piece on by `move`, and meanwhile sums it on another thread. */
static void pass_on(leat_loop *loop, struct stage *stage, leat_future *move, const char *subject)
{
    leat_future sum;

    leat_submit(loop, move);
    leat_submit(loop, leat_prep_offload(&sum, sum_piece, stage));
    must_succeed(leat_await(move), subject);
    must_succeed(leat_await(&sum), "checksum");
    stage->file->totals.bytes += stage->length;
    stage->file->totals.checksum += stage->checksum;
    stage->offset += stage->stride;
}

static int read_and_send(leat_loop *loop, void *arg)
{
    struct stage *stage = arg;
    leat_future f;

    do {
        leat_prep_read(&f, stage->file->fd, stage->data, stage->capacity, stage->offset);
        must_succeed(leat_await(leat_submit(loop, &f)), stage->file->name);
        stage->length = f.length;
        leat_prep_send(&f, stage->peer, stage->tag, stage->data, stage->length);
        pass_on(loop, stage, &f, "sending");
    } while (stage->length == stage->capacity);
    return 0;
}

static int receive_and_write(leat_loop *loop, void *arg)
{
    struct stage *stage = arg;
    leat_future f;

    do {
        int64_t length = leat_recv(loop, stage->peer, stage->tag, stage->data, stage->capacity);
        must_succeed(length, "receiving");
        stage->length = (size_t)length;
        leat_prep_write(&f, stage->file->fd, stage->data, stage->length, stage->offset);
        pass_on(loop, stage, &f, stage->file->name);
    } while (stage->length == stage->capacity);
    return 0;
}

static leat_future *prepare_stage(leat_loop *loop, struct stage *stage, struct stage lane,
                                  leat_body *body, struct file *file, int peer)
{
    *stage = lane;
    stage->file = file;
    stage->peer = peer;
    stage->data = must_allocate(leat_alloc(loop, lane.capacity, LEAT_HOST));
    return leat_prep_coroutine(&stage->coroutine, body, stage);
}

void copy_run(leat_world *world, struct copy *copy)
{
    leat_loop *loop = leat_get_loop(world, 0);
    int rank = leat_rank(world), first_writer = leat_ranks(world) > 1;
    int writers = leat_ranks(world) - first_writer, lanes = LANES_PER_WRITER * writers, count = 0;
    size_t most = (size_t)(rank == 0 ? lanes : 0) + LANES_PER_WRITER;
    struct stage *stages = must_allocate(calloc(most, sizeof *stages));
    leat_future **members = must_allocate(calloc(most, sizeof(leat_future *))), f;

    for (int i = 0; i < lanes; i++) {
        int writer = first_writer + i % writers;
        struct stage lane = {.tag = (uint64_t)i,
                             .capacity = copy->piece,
                             .offset = i * (int64_t)copy->piece,
                             .stride = lanes * (int64_t)copy->piece};
        if (rank == 0) {
            members[count] =
                prepare_stage(loop, &stages[count], lane, read_and_send, &copy->input, writer);
            count++;
        }
        if (rank == writer) {
            members[count] =
                prepare_stage(loop, &stages[count], lane, receive_and_write, &copy->output, 0);
            count++;
        }
    }
    must_succeed(leat_await(leat_submit(loop, leat_prep_all(&f, members, count))), "copying");

    /* A device such as /dev/null has nothing to sync. */
    int status = leat_await(leat_submit(loop, leat_prep_fsync(&f, copy->output.fd)));
    must_succeed(status == -EINVAL ? 0 : status, copy->output.name);

    while (count--)
        leat_free(stages[count].data);
    free(members);
    free(stages);
}
