#include <stdio.h>

#include "checksum.h"

static const struct checksum_path *widest = &checksum_path_baseline;

#ifdef __x86_64__
__attribute__((constructor)) static void choose_path(void) {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f"))
        widest = &checksum_path_avx512;
    else if (__builtin_cpu_supports("avx2"))
        widest = &checksum_path_avx2;
}
#endif

uint64_t checksum_64(struct slice bytes, uint64_t seed) {
    return widest->hash_64(bytes, seed);
}

void checksum_128(struct slice bytes, uint64_t seed, uint8_t digest[DIGEST_SIZE]) {
    widest->hash_128(bytes, seed, digest);
}

bool checksum_file(int fd, uint8_t digest[DIGEST_SIZE]) {
    return widest->hash_file(fd, digest);
}

struct digest_text checksum_text(const uint8_t digest[DIGEST_SIZE]) {
    struct digest_text hex;
    *hex_write(hex.text, slice_of(digest, DIGEST_SIZE)) = '\0';
    return hex;
}
