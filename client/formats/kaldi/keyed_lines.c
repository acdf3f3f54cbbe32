/* Lists with a line for each key: the key, and then integers or a reference. */
#include "formats.h"
#include "lines.h"
#include "reference.h"

struct reading {
    struct sink *sink;
    bool holds_integers;
    struct resolver resolver;
    struct held_array held;
};

static status_t read_integers(struct held_array *held, struct slice text) {
    held->storage.size = 0;
    TRY(append_integers(&held->storage, text, sizeof(int64_t)));
    return held_array_describe_row(held, PC_DTYPE_INT64);
}

static status_t read_line(void *context, const struct lines *lines, struct slice line) {
    struct reading *reading = context;
    struct slice key = take_word(&line);
    if (key.size == 0)
        return ST_OK;
    status_t read = reading->holds_integers ? read_integers(&reading->held, line)
                                            : reference_read(&reading->resolver, line, &reading->held);
    return sink_take_or_skip(reading->sink, lines_place(lines).text, key, read, &reading->held.array);
}

static status_t read_list(struct sink *sink, const char *path, bool holds_integers) {
    struct reading reading = {
        .sink = sink, .holds_integers = holds_integers, .resolver = {.sink = sink, .list = path}};
    status_t status = lines_each(path, read_line, &reading);
    resolver_fini(&reading.resolver);
    held_array_fini(&reading.held);
    return status;
}

status_t scp_read(struct sink *sink, const char *path) {
    return read_list(sink, path, false);
}

status_t text_int_read(struct sink *sink, const char *path) {
    return read_list(sink, path, true);
}
