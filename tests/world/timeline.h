/* Reads back what LEAT_TRACE wrote. It shares no code with the writer, and fails the test on
 * anything that Perfetto would drop: a broken packet, an undeclared track, or an end with no span.
 */
#ifndef LEAT_TESTS_WORLD_TIMELINE_H
#define LEAT_TESTS_WORLD_TIMELINE_H

#include "tests/support/job.h"

struct span {
    char name[32], what[96], error[96];
    const char *rank, *loop; /* the names of its tracks */
    uint64_t begin, end;     /* `end` is 0 if it never ended */
    uint64_t tag, length;
    uint64_t flow, flow_time;
    const struct span *from; /* the span at the other end of an arrow that points here */
    int arrows_out;
};

struct timeline {
    struct span *spans;
    size_t span_count;
    struct track *tracks;
    size_t track_count;
};

struct timeline timeline_read(const char *path);
void timeline_free(struct timeline *timeline);

#define FOR_EACH_SPAN(item, timeline)                                                              \
    for (struct span *item = (timeline)->spans; item < (timeline)->spans + (timeline)->span_count; \
         item++)

#endif
