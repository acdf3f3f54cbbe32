#include "devices.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "files.h"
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

static bool can_open(const char *path) {
    int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

/* Of a node in the topology of AMD's driver. A CPU's has the minor number 0, which no file has. */
static bool can_open_node(const char *properties) {
    static const char name[] = "drm_render_minor ";
    struct buffer text = {0};
    const char *field =
        file_read(properties, 1 << 16, &text) == ST_OK ? strstr(buffer_text(&text), name) : NULL;
    bool can = field && can_open(PATH("/dev/dri/renderD%ld", strtol(field + strlen(name), NULL, 10)));
    buffer_fini(&text);
    return can;
}

static size_t count_files(const char *pattern, bool (*counts)(const char *path)) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += counts(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

/* Both runtimes number from 0 the GPUs that a cgroup lets the process open. ROCm first hides those that
 * $ROCR_VISIBLE_DEVICES leaves out, and numbers the rest anew. Among these it reads $HIP_VISIBLE_DEVICES, or
 * if that is empty $CUDA_VISIBLE_DEVICES. Gives the name of the variable that has set the limit, or NULL. */
static const char *list_visible(json_t *visible) {
    bool is_nvidia = access("/dev/nvidiactl", F_OK) == 0;
    const char *hip = is_nvidia ? NULL : getenv("HIP_VISIBLE_DEVICES");
    const char *limit = hip && *hip ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
    const char *allowed = getenv(limit);
    if (allowed) {
        list_allowed(allowed, visible);
        return limit;
    }
    /* torch takes an empty $HIP_VISIBLE_DEVICES to hide them all. */
    if (hip)
        return "HIP_VISIBLE_DEVICES";
    allowed = is_nvidia ? NULL : getenv("ROCR_VISIBLE_DEVICES");
    size_t count;
    if (allowed) {
        list_allowed(allowed, visible);
        count = json_array_size(visible);
        json_array_clear(visible);
    } else if (is_nvidia) {
        count = count_files("/dev/nvidia[0-9]*", can_open);
    } else {
        count = count_files("/sys/class/kfd/kfd/topology/nodes/*/properties", can_open_node);
    }
    for (size_t i = 0; i < count; i++)
        json_array_append_new(visible, json_sprintf("%zu", i));
    return allowed ? "ROCR_VISIBLE_DEVICES" : NULL;
}

size_t devices_count(void) {
    json_auto_t *visible = json_array();
    list_visible(visible);
    return json_array_size(visible);
}

static status_t list_asked(const char *option, const char *limit, const json_t *visible, json_t *asked) {
    struct slice rest = slice_of_text(option);
    do {
        int64_t number;
        if (!word_is_integer(take_item(&rest), &number) || number < 0 ||
            json_array_size(asked) == MAX_DEVICES)
            return fail(ST_BAD_ARGUMENT, "--devices takes `all`, or GPUs' numbers as in 0,1; not %s",
                        QUOTE_TEXT(option));
        if (limit && (size_t)number >= json_array_size(visible))
            return fail(ST_BAD_ARGUMENT,
                        "--devices names GPU %jd, but %s=%s allows %zu, which "
                        "count from 0",
                        (intmax_t)number, limit, QUOTE_TEXT(getenv(limit)), json_array_size(visible));
        json_array_append_new(asked, limit ? json_incref(json_array_get(visible, (size_t)number))
                                           : json_sprintf("%jd", (intmax_t)number));
    } while (rest.size);
    return ST_OK;
}

status_t devices_choose(const char *option, struct local_rank rank, const struct reporter *reporter,
                        json_t *devices) {
    bool wants_all = strcmp(option, "all") == 0;
    json_t *visible = json_array();
    const char *limit = list_visible(visible);
    json_t *asked = wants_all ? json_incref(visible) : json_array();
    status_t status = wants_all ? ST_OK : list_asked(option, limit, visible, asked);
    /* srun shows a task only its own, unless it has --gpu-bind=none. */
    if (rank.own_gpus && json_array_size(visible) <= rank.own_gpus)
        rank = (struct local_rank){.count = 1};
    size_t count = json_array_size(asked);
    for (size_t i = count ? rank.index % count : 0; i < count; i += rank.count)
        json_array_append(devices, json_array_get(asked, i));
    if (status == ST_OK && count == 0)
        reporter_say(reporter, "warning: --devices finds no GPU, so the workers run without one");
    json_decref(visible);
    json_decref(asked);
    return status;
}
