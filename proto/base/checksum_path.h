/* One compilation of XXH3 for one instruction set. */
#pragma once

#include "bytes.h"

enum { DIGEST_SIZE = 16 };

struct checksum_path {
    uint64_t (*hash_64)(struct slice bytes, uint64_t seed);
    void (*hash_128)(struct slice bytes, uint64_t seed, uint8_t digest[DIGEST_SIZE]);
    bool (*hash_file)(int fd, uint8_t digest[DIGEST_SIZE]);
};

extern const struct checksum_path checksum_path_baseline;
extern const struct checksum_path checksum_path_avx2;
extern const struct checksum_path checksum_path_avx512;
