/* What the fuzz targets share. Reading past the end of an input gives zeros. */
#ifndef LEAT_TESTS_FUZZ_FUZZ_H
#define LEAT_TESTS_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define INSIST(condition)                                                       \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                            \
        }                                                                       \
    } while (0)

struct input {
    const uint8_t *bytes;
    size_t left;
};

static inline void take_bytes(struct input *input, void *to, size_t length)
{
    size_t taken = length < input->left ? length : input->left;

    memset(to, 0, length);
    if (!taken)
        return;
    memcpy(to, input->bytes, taken);
    input->bytes += taken;
    input->left -= taken;
}

static inline uint8_t take_byte(struct input *input)
{
    uint8_t byte;

    take_bytes(input, &byte, 1);
    return byte;
}

/* Changes a sound message at a few places, so that its magic numbers need not be guessed. */
static inline void damage(struct input *input, void *message, size_t size)
{
    for (int changes = take_byte(input) % 16; changes > 0; changes--) {
        size_t place = take_byte(input);
        ((uint8_t *)message)[(place | (size_t)(size > 256 ? take_byte(input) : 0) << 8) % size] ^=
            take_byte(input);
    }
}

/* The rest, in a block of just its size and one more byte, which is 0. */
static inline char *take_text(struct input *input)
{
    char *text = malloc(input->left + 1);

    INSIST(text);
    take_bytes(input, text, input->left + 1);
    return text;
}

#endif
