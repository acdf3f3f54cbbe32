/* Sources: digests of what values were computed from. */
#include <stdio.h>

#include "checksum.h"
#include "public.h"

pc_source pc_source_of(pc_bytes input) {
    pc_source source;
    checksum_128(slice_of_bytes(input), 0, source.digest);
    return source;
}

static bool read_lone_file(struct slice json, pc_source *source) {
    struct slice start = slice_of_text("{\"$file\":\"");
    bool is_file = json.size == start.size + 2 * sizeof source->digest + 2 && slice_starts_with(json, start);
    for (size_t i = 0, at = start.size; is_file && i < sizeof source->digest; i++, at += 2)
        is_file = sscanf((char[]){(char)json.data[at], (char)json.data[at + 1], 0}, "%hhx",
                         &source->digest[i]) == 1;
    return is_file;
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
