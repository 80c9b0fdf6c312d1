/* Writes and checks the contents of messages.
 * Each message has a serial number from which its bytes follow, so one that is lost, stale, cut
 * short or delivered to the wrong buffer fails its check. */
#ifndef LEAT_BENCH_PAYLOAD_H
#define LEAT_BENCH_PAYLOAD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The ends are a message's first and last 8 bytes, which cost almost nothing in a timed loop. */
enum coverage { COVER_ENDS, COVER_WHOLE };

void payload_write_whole(void *data, size_t size, uint64_t serial);
void payload_check_whole(const void *data, size_t size, uint64_t serial);
_Noreturn void payload_mismatch(size_t size, uint64_t serial) __attribute__((cold));

/* Every byte depends on the whole serial number, for the sake of messages shorter than a word. */
static inline uint64_t payload_stamp(uint64_t serial)
{
    uint64_t mixed = (serial + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return mixed ^ (mixed >> 32);
}

static inline void payload_write(void *data, size_t size, uint64_t serial, enum coverage coverage)
{
    uint64_t stamp = payload_stamp(serial);
    if (coverage == COVER_WHOLE || size < sizeof stamp) {
        payload_write_whole(data, size, serial);
        return;
    }
    memcpy(data, &stamp, sizeof stamp);
    if (size >= 2 * sizeof stamp)
        memcpy((char *)data + size - sizeof stamp, &stamp, sizeof stamp);
}

/* Ends the program unless the data is what payload_write wrote, given the same arguments. */
static inline void payload_check(const void *data, size_t size, uint64_t serial,
                                 enum coverage coverage)
{
    uint64_t stamp = payload_stamp(serial);
    if (coverage == COVER_WHOLE || size < sizeof stamp) {
        payload_check_whole(data, size, serial);
        return;
    }
    const char *last = size >= 2 * sizeof stamp ? (const char *)data + size - sizeof stamp : data;
    if (memcmp(data, &stamp, sizeof stamp) != 0 || memcmp(last, &stamp, sizeof stamp) != 0)
        payload_mismatch(size, serial);
}

#endif
