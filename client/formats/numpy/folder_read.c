/* A file for each record, whose key is its path below the folder, without the suffix. */
#include <fts.h>
#include <unistd.h>

#include "fairseq/hubert_shard.h"
#include "file_names.h"
#include "files.h"
#include "formats.h"
#include "json_walk.h"
#include "lines.h"
#include "npy.h"
#include "python_loader.h"
#include "zipped.h"

struct reading {
    struct sink *sink;
    size_t root_size;
    json_t *exported_keys;
    unsigned kinds; /* a bit for each coqui_kind() that was seen */
    bool decodes;
    size_t found;
    struct buffer key;
    struct held_array held;
    struct zipped zipped;
    struct worker python;
};

static struct slice stem_of(const FTSENT *entry) {
    return slice_of(entry->fts_name, (size_t)(path_suffix(entry->fts_name) - entry->fts_name));
}

static bool is_npy(const FTSENT *entry) {
    return path_has_suffix(entry->fts_name, ".npy");
}

static bool is_statistics(const FTSENT *entry) {
    return strcmp(entry->fts_name, "pitch_stats.npy") == 0 ||
           strcmp(entry->fts_name, "energy_stats.npy") == 0;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static status_t walk(struct reading *reading, const char *path,
                     status_t (*visit)(struct reading *reading, const FTSENT *entry)) {
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!tree)
        return fail_errno("cannot list it");
    status_t status = ST_OK;
    for (FTSENT *entry; status == ST_OK && (entry = fts_read(tree));) {
        bool is_directory =
            entry->fts_info == FTS_D || entry->fts_info == FTS_DP || entry->fts_info == FTS_DC;
        if (entry->fts_level && (entry->fts_name[0] == '.' || strcmp(entry->fts_name, "__MACOSX") == 0))
            fts_set(tree, entry, FTS_SKIP);
        else if (!is_directory && (entry->fts_level == 0 || entry->fts_info == FTS_DNR || is_npy(entry) ||
                                   python_loader_takes(entry->fts_name)))
            status = visit(reading, entry);
    }
    fts_close(tree);
    return status;
}

static status_t add_kind(struct reading *reading, const FTSENT *entry) {
    if (is_npy(entry) && !is_statistics(entry))
        reading->kinds |= 1U << coqui_kind(stem_of(entry));
    return ST_OK;
}

static struct slice key_of(struct reading *reading, const FTSENT *entry) {
    const json_t *exported = json_object_get(reading->exported_keys, entry->fts_name);
    if (exported && entry->fts_level == 1)
        return slice_of(json_string_value(exported), json_string_length(exported));
    struct buffer *key = &reading->key;
    key->size = 0;
    if (entry->fts_level)
        buffer_append(key, entry->fts_path + reading->root_size,
                      entry->fts_pathlen - entry->fts_namelen - reading->root_size);
    struct slice stem = stem_of(entry);
    /* Where files of several kinds lie together, the kind is needed to tell their keys apart. */
    if (reading->decodes && is_npy(entry) && coqui_kind(stem))
        coqui_append_key(key, stem, reading->kinds & (reading->kinds - 1));
    else
        buffer_append(key, stem.data, stem.size);
    return buffer_slice(key);
}

static status_t read_zipped(struct reading *reading, const char *path, struct slice key) {
    if (zipped_read(&reading->zipped, path, path_has_suffix(path, ".npz")))
        return reading->sink->take(reading->sink, path, key, &reading->zipped.value);
    return python_loader_read(&reading->python, reading->sink, path, key);
}

static status_t read_file(struct reading *reading, const FTSENT *entry) {
    struct sink *sink = reading->sink;
    reading->found++;
    struct slice key = key_of(reading, entry);
    status_t read = ST_BAD_VALUE;
    if (entry->fts_info != FTS_F)
        failure_set("%s", entry->fts_errno                ? strerror(entry->fts_errno)
                          : entry->fts_info == FTS_SLNONE ? "it is a link to nothing"
                                                          : "it is no regular file");
    else if (python_loader_takes(entry->fts_name))
        return read_zipped(reading, entry->fts_path, key);
    else if (reading->decodes && hubert_is_shard(sink, entry->fts_path))
        return hubert_shard_read(sink, entry->fts_path, key);
    else
        read = npy_read(&reading->held, entry->fts_path);
    /* Every pitch or energy cache of Coqui's has this pickle beside its records. */
    if (read == ST_BAD_VALUE && is_statistics(entry) && reading->decodes && entry->fts_level) {
        sink->remark(sink, entry->fts_path, "left out: Coqui computes its statistics again from the values");
        return ST_OK;
    }
    return sink_take_or_skip(sink, entry->fts_path, key, read, &reading->held.array);
}

struct key_list {
    struct json_walk walk;
    const char *folder;
    json_t *keys;
};

/* Only the keys of files that are there are kept, so the list's length does not decide the memory. */
static status_t keep_exported_key(void *context, struct slice name) {
    struct key_list *list = context;
    const char *file = (const char *)name.data;
    json_auto_t *key = NULL;
    TRY(json_walk_take(&list->walk, (const char *[]){NULL}, &key));
    bool is_used =
        json_is_string(key) && !strchr(file, '/') && access(PATH("%s/%s", list->folder, file), F_OK) == 0;
    return is_used && json_object_set(list->keys, file, key) != 0 ? fail_memory() : ST_OK;
}

static status_t read_exported_keys(struct reading *reading, const char *folder) {
    struct path path = path_format("%s/" KEYS_FILE, folder);
    SCOPED(lines_fini) struct lines text;
    TRY(lines_init(&text, path.text));
    struct key_list list = {.walk = lines_as_json(&text, JSON_ALLOW_NUL, "it is no JSON object"),
                            .folder = folder,
                            .keys = reading->exported_keys = json_object()};
    TRY(json_walk_members(&list.walk, keep_exported_key, &list));
    return json_walk_end(&list.walk);
}

static status_t read_all(struct reading *reading, const char *path) {
    TRY(stream_refuse_pipe(path));
    reading->root_size = strlen(path) + !path_has_suffix(path, "/");
    status_t status =
        access(PATH("%s/" KEYS_FILE, path), F_OK) == 0 ? read_exported_keys(reading, path) : ST_OK;
    if (status != ST_OK)
        return fail(status, "its " KEYS_FILE " is damaged: %s", failure_text());
    if (reading->decodes)
        TRY(walk(reading, path, add_kind));
    TRY(walk(reading, path, read_file));
    return reading->found
               ? ST_OK
               : fail(ST_BAD_VALUE,
                      "it holds no .npy, .npz, .pt or .pack files; for any other format, name the file");
}

static status_t read_folder(struct sink *sink, const char *path, bool decodes) {
    struct reading reading = {.sink = sink, .decodes = decodes};
    status_t status = read_all(&reading, path);
    worker_stop(&reading.python, false);
    zipped_fini(&reading.zipped);
    held_array_fini(&reading.held);
    buffer_fini(&reading.key);
    json_decref(reading.exported_keys);
    return status;
}

status_t folder_read(struct sink *sink, const char *path) {
    return read_folder(sink, path, true);
}

status_t folder_read_plainly(struct sink *sink, const char *path) {
    return read_folder(sink, path, false);
}
