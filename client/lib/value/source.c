/* Sources: digests of what values were computed from. */
#include <stdio.h>
#include <stdlib.h>

#include "checksum.h"
#include "public.h"

pc_source pc_source_of(pc_bytes input) {
    pc_source source;
    checksum_128(slice_of_bytes(input), 0, source.digest);
    return source;
}

static bool read_lone_file(struct slice json, pc_source *source) {
    char text[sizeof "{\"$file\":\"\"}" + 2 * sizeof source->digest];
    if (json.size != sizeof text - 1)
        return false;
    *slice_copy((uint8_t *)text, json) = '\0';
    char hex[2 * sizeof source->digest + 1];
    int end = 0;
    if (sscanf(text, "{\"$file\":\"%32[0-9a-f]\"}%n", hex, &end) != 1 || (size_t)end != json.size)
        return false;
    for (size_t i = 0; i < sizeof source->digest; i++)
        source->digest[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

pc_status pc_source_of_inputs(pc_bytes json, pc_source *source) {
    if (read_lone_file(slice_of_bytes(json), source))
        return ST_OK;
    struct buffer marked = {0};
    buffer_append_text(&marked, "\xff"); /* no text starts with this byte */
    buffer_append(&marked, json.data, json.size);
    *source = pc_source_of(bytes_of_slice(buffer_slice(&marked)));
    status_t status = buffer_status(&marked);
    buffer_fini(&marked);
    return status;
}
