/* One step of a halo exchange: each rank posts six receives, writes and sends six faces, and reads
 * each incoming face as it arrives. Every byte is written and read in every step, so the data
 * really moves between the cores' caches, as it does in a solver. */
#include "bench/backend.h"
#include "bench/test.h"

enum { FACES = 6 };

struct face {
    struct arrival arrival; /* first, so that it converts to the face */
    void *data;
    size_t size;
    uint64_t serial;
};

static backend_op sends[FACES], receives[FACES];
static struct face faces[FACES];

static int halo_buffers(size_t size)
{
    (void)size;
    return 2 * FACES;
}

static void read_face(struct arrival *arrival)
{
    const struct face *face = (const struct face *)arrival;
    payload_check_whole(face->data, face->size, face->serial);
}

static uint64_t face_serial(const struct trial *trial, int sender, int face)
{
    return trial->serial + (uint64_t)(sender * FACES + face);
}

static void step(struct trial *trial, struct arrival *const *arrivals)
{
    for (int i = 0; i < FACES; i++) {
        faces[i].serial = face_serial(trial, 1 - trial->rank, i);
        backend_start_arrival(&receives[i], TAG_DATA + i, faces[i].data, trial->size, arrivals[i]);
    }
    for (int i = 0; i < FACES; i++) {
        void *data = trial_buffer(trial, FACES + i);
        payload_write_whole(data, trial->size, face_serial(trial, trial->rank, i));
        backend_start_send(&sends[i], TAG_DATA + i, data, trial->size);
    }
    backend_consume_all(receives, arrivals, FACES);
    backend_wait_all(sends, FACES);
    trial->serial += 2 * FACES;
}

static uint64_t halo_run(struct trial *trial, uint64_t steps)
{
    struct arrival *arrivals[FACES];
    for (int i = 0; i < FACES; i++) {
        faces[i] = (struct face){
            .arrival.consume = read_face,
            .data = trial_buffer(trial, i),
            .size = trial->size,
        };
        arrivals[i] = &faces[i].arrival;
    }
    for (uint64_t i = 0; i < steps; i++)
        step(trial, arrivals);
    return steps;
}

const struct test halo_test = {
    .name = "halo",
    .summary = "one step with six faces each way, all rewritten and read",
    .unit = UNIT_TIME,
    .default_sizes = {2 * KIB, 128 * KIB, 2 * MIB},
    .max_size = 64 * MIB,
    .buffers = halo_buffers,
    .run = halo_run,
};
