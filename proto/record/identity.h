/* What identifies a variant: its dataset's name and its config's fingerprint. */
#pragma once

#include "bounds.h"
#include "checksum.h"

enum { FINGERPRINT_LENGTH = 16, SHORT_FINGERPRINT_LENGTH = 8, DIRECTORY_NAME_LENGTH = 2 * DIGEST_SIZE };

/* With a uid after it, the dataset in which that user's clients remember files' digests. */
#define FILE_DIGESTS_NAME ".phonocache/files/"

struct identity {
    char name[MAX_NAME_SIZE + 1];
    char fingerprint[FINGERPRINT_LENGTH + 1];
    uint64_t seed; /* of its records' head checksums and its keys' hashes */
};

MUST_CHECK status_t identity_check_name(struct slice name);

/* Splits "name@3fa2" into the name and the start of a fingerprint, which is empty if there is none. */
MUST_CHECK status_t identity_split(struct slice address, struct slice *name, struct slice *prefix);

/* `name` has passed identity_check_name(), and `config` is canonical JSON. */
void identity_init(struct identity *identity, struct slice name, struct slice config);

/* The name of the variant's directory, which no dataset's name can steer. */
void identity_directory(const struct identity *identity, char directory[DIRECTORY_NAME_LENGTH + 1]);

static inline uint64_t identity_hash_key(const struct identity *identity, struct slice key) {
    return checksum_64(key, identity->seed);
}
