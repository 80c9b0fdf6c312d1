/* Stands in for libFuzzer in an ordinary build: runs a target on the files that are named, and then
 * on seeded random inputs. */
#include "tests/fuzz/fuzz.h"

enum { LONGEST = 4096, RANDOM_INPUTS = 2000 };

static void run(const uint8_t *bytes, size_t size)
{
    uint8_t *exact = malloc(size ? size : 1);

    INSIST(exact);
    LLVMFuzzerTestOneInput(memcpy(exact, bytes, size), size);
    free(exact);
}

int main(int argc, char **argv)
{
    uint8_t bytes[LONGEST];
    unsigned seed = 1;

    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        INSIST(file);
        run(bytes, fread(bytes, 1, sizeof bytes, file));
        fclose(file);
    }
    for (int i = 0; i < RANDOM_INPUTS; i++) {
        size_t size = (size_t)rand_r(&seed) % 256;
        for (size_t at = 0; at < size; at++)
            bytes[at] = (uint8_t)(rand_r(&seed) % (i % 2 ? 256 : 16));
        run(bytes, size);
    }
    return 0;
}
