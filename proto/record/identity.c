#include "identity.h"

#include <inttypes.h>
#include <stdio.h>

#include "text.h"

static bool is_hex(uint8_t c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
}

/* The hex digits after a last '@', if the address ends that way. */
static struct slice fingerprint_suffix(struct slice address) {
    size_t start = address.size;
    while (start > 0 && is_hex(address.data[start - 1]))
        start--;
    return start > 0 && address.data[start - 1] == '@' ? slice_after(address, start) : NO_SLICE;
}

status_t identity_check_name(struct slice name) {
    if (name.size == 0)
        return fail(ST_BAD_ARGUMENT, "a dataset's name cannot be empty");
    if (name.size > MAX_NAME_SIZE)
        return fail(ST_BAD_ARGUMENT, "the name %s has %zu bytes; the limit is %d", QUOTE(name), name.size,
                    MAX_NAME_SIZE);
    if (!utf8_valid(name) || memchr(name.data, '\0', name.size))
        return fail(ST_BAD_ARGUMENT, "the name %s is not UTF-8 text", QUOTE(name));
    if (fingerprint_suffix(name).size)
        return fail(ST_BAD_ARGUMENT,
                    "the name %s ends in @ and hex digits, which select a variant; choose another name",
                    QUOTE(name));
    return ST_OK;
}

status_t identity_split(struct slice address, struct slice *name, struct slice *prefix) {
    *prefix = fingerprint_suffix(address);
    *name = slice_of(address.data, address.size - (prefix->size ? prefix->size + 1 : 0));
    if (prefix->size > FINGERPRINT_LENGTH)
        return fail(ST_BAD_ARGUMENT, "%s: a fingerprint has at most %d digits", QUOTE(address),
                    FINGERPRINT_LENGTH);
    return identity_check_name(*name);
}

struct address {
    char text[MAX_NAME_SIZE + FINGERPRINT_LENGTH + 2];
};

static struct address address_of(const struct identity *identity) {
    struct address address;
    snprintf(address.text, sizeof address.text, "%s@%s", identity->name, identity->fingerprint);
    return address;
}

void identity_init(struct identity *identity, struct slice name, struct slice config) {
    *slice_copy((uint8_t *)identity->name, name) = '\0';
    snprintf(identity->fingerprint, sizeof identity->fingerprint, "%016" PRIx64, checksum_64(config, 0));
    struct address address = address_of(identity);
    identity->seed = checksum_64(slice_of_text(address.text), 0);
}

void identity_directory(const struct identity *identity, char directory[DIRECTORY_NAME_LENGTH + 1]) {
    struct address address = address_of(identity);
    uint8_t digest[DIGEST_SIZE];
    checksum_128(slice_of_text(address.text), 0, digest);
    memcpy(directory, checksum_text(digest).text, DIRECTORY_NAME_LENGTH + 1);
}
