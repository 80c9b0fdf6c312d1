/* The collectives' schedules, played out in lockstep for more ranks than a test could start.
 * A rank's buffer has a cell for each rank; a cell is the set of ranks whose input is in it. */
#include "net/schedule.h"

#include <criterion/criterion.h>

enum { MOST_RANKS = 64 };

static struct buffers {
    uint64_t cells[MOST_RANKS][MOST_RANKS];
} now;

static struct schedule schedule;
static struct move moves[MOST_RANKS][STEP_MAX_MOVES];
static int counts[MOST_RANKS];

static void require(bool condition, const char *what)
{
    if (!condition)
        cr_assert_fail("%d ranks, root %d: %s", schedule.ranks, schedule.root, what);
}

static bool is_power_of_two(int number)
{
    return (number & (number - 1)) == 0;
}

/* Takes the first receive from `from` that no send has had yet. */
static struct move take_receive(int rank, int from)
{
    for (struct move *move = moves[rank]; move < moves[rank] + counts[rank]; move++) {
        struct move found = *move;
        if (found.action == MOVE_SEND || found.rank != from)
            continue;
        move->rank = -1;
        return found;
    }
    require(false, "a send has no receive");
    return (struct move){0};
}

static void deliver(const struct buffers *before, int from, struct move send)
{
    int ahead = (send.rank - from + schedule.ranks) % schedule.ranks;

    /* Only such ranks are told when a collective fails. */
    require(ahead && (is_power_of_two(ahead) || is_power_of_two(schedule.ranks - ahead)),
            "partners are not a power of two apart");

    struct move receive = take_receive(send.rank, from);
    uint64_t *cells = now.cells[send.rank];
    require(receive.length == send.length, "the two ends differ in length");
    if (schedule.kind == BARRIER)
        cells[0] |= before->cells[from][0];
    for (size_t i = 0; i < send.length; i++) {
        uint64_t kept = receive.action == MOVE_REDUCE ? cells[receive.offset + i] : 0;
        uint64_t sent = before->cells[from][send.offset + i];
        require(!(kept & sent), "an input is counted twice");
        cells[receive.offset + i] = kept | sent;
    }
}

static bool play_step(int step)
{
    struct buffers before = now;
    bool going = false;

    for (schedule.rank = 0; schedule.rank < schedule.ranks; schedule.rank++) {
        counts[schedule.rank] = schedule_step(&schedule, step, moves[schedule.rank]);
        going |= counts[schedule.rank] >= 0;
    }
    for (int rank = 0; rank < schedule.ranks; rank++)
        for (int i = 0; i < counts[rank]; i++)
            if (moves[rank][i].action == MOVE_SEND)
                deliver(&before, rank, moves[rank][i]);
    for (int rank = 0; rank < schedule.ranks; rank++)
        for (int i = 0; i < counts[rank]; i++)
            require(moves[rank][i].action == MOVE_SEND || moves[rank][i].rank < 0,
                    "a receive has no send");
    return going;
}

static void play(enum collective_kind kind, int ranks, int root)
{
    schedule = (struct schedule){.kind = kind, .ranks = ranks, .root = root, .length = 1};
    now = (struct buffers){0};
    for (int rank = 0; rank < ranks; rank++)
        now.cells[rank][kind == ALLGATHER ? rank : 0] = UINT64_C(1) << rank;
    for (int step = 0; play_step(step); step++)
        require(1 << step <= 2 * ranks, "it takes more than logarithmic steps");
}

static void expect_everywhere(int cell, uint64_t inputs)
{
    for (int rank = 0; rank < schedule.ranks; rank++)
        require(now.cells[rank][cell] == inputs, "a rank has the wrong result");
}

Test(schedule, after_a_barrier_every_rank_has_heard_from_all)
{
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) {
        play(BARRIER, ranks, 0);
        expect_everywhere(0, UINT64_MAX >> (64 - ranks));
    }
}

Test(schedule, a_broadcast_from_any_root_reaches_every_rank)
{
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) {
        for (int root = 0; root < ranks; root++) {
            play(BROADCAST, ranks, root);
            expect_everywhere(0, UINT64_C(1) << root);
        }
    }
}

Test(schedule, an_allgather_puts_each_part_in_its_place)
{
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) {
        play(ALLGATHER, ranks, 0);
        for (int cell = 0; cell < MOST_RANKS; cell++)
            expect_everywhere(cell, cell < ranks ? UINT64_C(1) << cell : 0);
    }
}

Test(schedule, an_allreduce_counts_each_input_once_on_every_rank)
{
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) {
        play(ALLREDUCE, ranks, 0);
        expect_everywhere(0, UINT64_MAX >> (64 - ranks));
    }
}
