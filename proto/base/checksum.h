/* XXH3, on the widest vector path that this CPU has. Every path gives the same results. */
#pragma once

#include "checksum_path.h"

uint64_t checksum_64(struct slice bytes, uint64_t seed);

/* XXH3-128 in its canonical, big-endian form. */
void checksum_128(struct slice bytes, uint64_t seed, uint8_t digest[DIGEST_SIZE]);

struct digest_text {
    char text[2 * DIGEST_SIZE + 1];
};

/* In lower-case hex. */
struct digest_text checksum_text(const uint8_t digest[DIGEST_SIZE]);

/* checksum_128(), with seed 0, of what is left to read from `fd`. False with errno set. */
bool checksum_file(int fd, uint8_t digest[DIGEST_SIZE]);
