/* Compiled once per instruction set, with CHECKSUM_PATH naming the result. xxHash's own dispatcher is
 * missing from many builds of the library, and the plain call is over ten times slower. */
#include "checksum_path.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t hash_64(struct slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

static void hash_128(struct slice bytes, uint64_t seed, uint8_t digest[DIGEST_SIZE]) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_withSeed(bytes.data, bytes.size, seed));
    memcpy(digest, canonical.digest, DIGEST_SIZE);
}

const struct checksum_path CHECKSUM_PATH = {hash_64, hash_128};
