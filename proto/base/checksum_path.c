/* Compiled once per instruction set, with CHECKSUM_PATH naming the result. xxHash's own dispatcher is
 * missing from many builds of the library, and the plain call is over ten times slower. */
#include "checksum_path.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t hash_64(struct slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

static void store_digest(XXH128_hash_t hash, uint8_t digest[DIGEST_SIZE]) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, hash);
    memcpy(digest, canonical.digest, DIGEST_SIZE);
}

static void hash_128(struct slice bytes, uint64_t seed, uint8_t digest[DIGEST_SIZE]) {
    store_digest(XXH3_128bits_withSeed(bytes.data, bytes.size, seed), digest);
}

static bool hash_file(int fd, uint8_t digest[DIGEST_SIZE]) {
    enum { CHUNK_SIZE = 1 << 17 };
    uint8_t *chunk = malloc(CHUNK_SIZE);
    XXH3_state_t state = {0};
    XXH3_128bits_reset(&state);
    ssize_t size = -1;
    while (chunk && (size = TEMP_FAILURE_RETRY(read(fd, chunk, CHUNK_SIZE))) > 0)
        XXH3_128bits_update(&state, chunk, (size_t)size);
    store_digest(XXH3_128bits_digest(&state), digest);
    free(chunk);
    return size == 0;
}

const struct checksum_path CHECKSUM_PATH = {hash_64, hash_128, hash_file};
