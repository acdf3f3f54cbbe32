#include "devices.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "lines.h"

enum { MAX_DEVICES = 1024 };

static struct slice take_item(struct slice *list) {
    const uint8_t *comma = memchr(list->data, ',', list->size);
    struct slice item = comma ? slice_of(list->data, (size_t)(comma - list->data)) : *list;
    *list = slice_after(*list, item.size + (comma != NULL));
    return take_word(&item);
}

/* CUDA stops at the first entry that names no GPU, such as -1 or SLURM's "NoDevFiles". */
static void list_allowed(const char *allowed, json_t *visible) {
    for (struct slice rest = slice_of_text(allowed); rest.size;) {
        struct slice item = take_item(&rest);
        int64_t number;
        if (!(word_is_integer(item, &number) && number >= 0) &&
            !slice_starts_with(item, slice_of_text("GPU-")) &&
            !slice_starts_with(item, slice_of_text("MIG-")))
            return;
        json_array_append_new(visible, json_stringn((const char *)item.data, item.size));
    }
}

/* CUDA numbers from 0 those that a cgroup lets the process open. */
static void list_present(json_t *visible) {
    glob_t found;
    if (glob("/dev/nvidia[0-9]*", 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int fd = open(found.gl_pathv[i], O_RDWR | O_CLOEXEC);
        if (fd >= 0 && close(fd) == 0)
            json_array_append_new(visible, json_sprintf("%zu", json_array_size(visible)));
    }
    globfree(&found);
}

static status_t list_asked(const char *option, const char *allowed, const json_t *visible, json_t *asked) {
    struct slice rest = slice_of_text(option);
    do {
        int64_t number;
        if (!word_is_integer(take_item(&rest), &number) || number < 0 ||
            json_array_size(asked) == MAX_DEVICES)
            return fail(ST_BAD_ARGUMENT, "--devices takes `all`, or GPUs' numbers as in 0,1; not %s",
                        QUOTE_TEXT(option));
        if (allowed && (size_t)number >= json_array_size(visible))
            return fail(ST_BAD_ARGUMENT,
                        "--devices names GPU %jd, but CUDA_VISIBLE_DEVICES=%s allows %zu, which "
                        "count from 0",
                        (intmax_t)number, QUOTE_TEXT(allowed), json_array_size(visible));
        json_array_append_new(asked, allowed ? json_incref(json_array_get(visible, (size_t)number))
                                             : json_sprintf("%jd", (intmax_t)number));
    } while (rest.size);
    return ST_OK;
}

status_t devices_choose(const char *option, struct local_rank rank, const struct reporter *reporter,
                        json_t *devices) {
    const char *allowed = getenv("CUDA_VISIBLE_DEVICES");
    bool wants_all = strcmp(option, "all") == 0;
    json_t *visible = json_array();
    if (allowed)
        list_allowed(allowed, visible);
    else if (wants_all)
        list_present(visible);
    json_t *asked = wants_all ? json_incref(visible) : json_array();
    status_t status = wants_all ? ST_OK : list_asked(option, allowed, visible, asked);
    /* There each task sees only its own. */
    if (getenv("SLURM_GPUS_PER_TASK") && !getenv("LOCAL_WORLD_SIZE"))
        rank = (struct local_rank){0, 1};
    size_t count = json_array_size(asked);
    for (size_t i = count ? rank.index % count : 0; i < count; i += rank.count)
        json_array_append(devices, json_array_get(asked, i));
    if (status == ST_OK && count == 0)
        reporter_say(reporter, "warning: --devices finds no GPU, so the workers run without one");
    json_decref(visible);
    json_decref(asked);
    return status;
}
