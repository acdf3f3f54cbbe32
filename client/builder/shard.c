#include "shard.h"

#include "build_heads.h"
#include "checksum.h"
#include "host.h"
#include "launcher.h"
#include "lines.h"
#include "text.h"

status_t shard_parse(const char *text, const struct reporter *reporter, struct shard *shard) {
    int64_t index = -1;
    int64_t count = 0;
    const char *slash = strchr(text, '/');
    if (strcmp(text, "auto") == 0)
        TRY(launcher_find_place(&index, &count, reporter));
    else if (!slash || !word_is_integer(slice_of(text, (size_t)(slash - text)), &index) ||
             !word_is_integer(slice_of_text(slash + 1), &count))
        return fail(ST_BAD_ARGUMENT, "--shard takes I/N or auto, not %s", QUOTE_TEXT(text));
    if (index < 0 || index >= count || count > MAX_SHARDS)
        return fail(ST_BAD_ARGUMENT,
                    "there is no shard %jd/%jd; they count from 0 to N-1, and N is at most %d",
                    (intmax_t)index, (intmax_t)count, MAX_SHARDS);
    *shard = (struct shard){.index = (uint64_t)index, .count = (uint64_t)count};
    return ST_OK;
}

uint64_t builder_shard_of(struct slice key, uint64_t count) {
    return checksum_64(key, 0) % count;
}

bool shard_admit(struct shard *shard, struct slice key, struct slice text) {
    shard->rows += checksum_64(text, checksum_64(key, 0));
    return !shard->count || builder_shard_of(key, shard->count) == shard->index;
}

status_t shard_path(const struct shard *shard, const char *name, const char *output, struct path *path) {
    if (path_has_suffix(output, ".pack")) {
        *path = path_format("%s", output);
        return ST_OK;
    }
    TRY(directory_create(output, 0777));
    struct buffer stem = {0};
    for (const char *c = name; *c && stem.size < 200; c++)
        buffer_printf(
            &stem, *c == '/' || *c == '%' || (uint8_t)*c <= ' ' || (*c == '.' && c == name) ? "%%%02X" : "%c",
            (uint8_t)*c);
    *path = path_format("%s/%s.%ju-of-%ju.pack", output, buffer_text(&stem), (uintmax_t)shard->index,
                        (uintmax_t)shard->count);
    status_t status = buffer_status(&stem);
    buffer_fini(&stem);
    return status;
}
