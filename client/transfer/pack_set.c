#include "pack_set.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "builds.h"
#include "config_diff.h"
#include "evidence_match.h"
#include "record.h"
#include "scratch_file.h"
#include "text.h"

static status_t with_reader(const struct pack_file *file,
                            status_t (*use)(struct pack_reader *reader, void *context), void *context) {
    FILE *stream = file->spool;
    TRY(blame_file(file->path, stream ? stream_seek(stream, 0) : stream_open(file->path, &stream)));
    struct pack_reader reader;
    status_t status = pack_reader_init(&reader, stream);
    if (status == ST_OK)
        status = use(&reader, context);
    pack_reader_fini(&reader);
    if (stream != file->spool)
        fclose(stream);
    return blame_file(file->path, status);
}

static status_t take_header(struct pack_reader *reader, void *context) {
    struct pack_file *file = context;
    file->name = strdup(reader->name);
    file->config = strdup(reader->config);
    file->evidence = json_loads(reader->evidence, JSON_ALLOW_NUL, NULL);
    file->shard = reader->shard;
    file->is_old_format = reader->format < FORMAT_TRACED;
    TRY(file->name && file->config ? pack_reader_peek_end(reader, &file->count, &file->identity)
                                   : fail_memory());
    file->count -= smaller(reader->pieces, file->count);
    return ST_OK;
}

static status_t spool(struct pack_file *file) {
    FILE *stream;
    TRY(scratch_file_new(&file->spool));
    TRY(stream_open(file->path, &stream));
    uint8_t chunk[65536];
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, stream)) && fwrite(chunk, size, 1, file->spool);)
        ;
    status_t status = ferror(stream) || fflush(file->spool) != 0 || ferror(file->spool)
                          ? fail_errno("cannot copy it to $TMPDIR")
                          : ST_OK;
    fclose(stream);
    return status;
}

static status_t add_file(struct pack_set *set, const char *path) {
    buffer_append(&set->files, &(struct pack_file){0}, sizeof(struct pack_file));
    TRY(buffer_status(&set->files));
    struct pack_file *file = pack_set_file(set, pack_set_count(set) - 1);
    if (!(file->path = strdup(path)))
        return fail_memory();
    struct stat found;
    if (strcmp(path, "-") == 0 || (stat(path, &found) == 0 && !S_ISREG(found.st_mode)))
        TRY(blame_file(file->path, spool(file)));
    return with_reader(file, take_header, file);
}

static int is_pack(const struct dirent *entry) {
    return pack_is_named(entry->d_name);
}

status_t pack_set_add(struct pack_set *set, const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_pack, versionsort);
    if (count < 0)
        return add_file(set, path);
    status_t status = count ? ST_OK : fail(ST_BAD_VALUE, "%s holds no .pack files", QUOTE_TEXT(path));
    for (int i = 0; i < count; i++) {
        if (status == ST_OK)
            status = add_file(set, PATH("%s/%s", path, entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}

void pack_set_fini(struct pack_set *set) {
    for (size_t i = 0; i < pack_set_count(set); i++) {
        struct pack_file *file = pack_set_file(set, i);
        free(file->path);
        free(file->name);
        free(file->config);
        json_decref(file->evidence);
        if (file->spool)
            fclose(file->spool);
    }
    buffer_fini(&set->files);
}

static status_t check_pair(const struct pack_file *a, const struct pack_file *b, bool by_name) {
    bool shards = a->shard.count && b->shard.count;
    if (by_name && !(shards && strcmp(a->name, b->name) == 0))
        return ST_OK;
    if (strcmp(a->config, b->config) != 0) {
        SCOPED_BUFFER differences = {0};
        config_diff(&differences, a->config, b->config);
        return fail(ST_BAD_VALUE, "%s and %s have different configs (%s), so nothing was loaded",
                    QUOTE_TEXT(a->path), QUOTE_TEXT(b->path), buffer_text(&differences));
    }
    if (evidence_differs(a->evidence, b->evidence))
        return fail(ST_BAD_VALUE, "%s and %s were made by different code or state, so nothing was loaded",
                    QUOTE_TEXT(a->path), QUOTE_TEXT(b->path));
    if (shards && strcmp(a->name, b->name) == 0 &&
        (a->shard.count != b->shard.count || a->shard.rows != b->shard.rows))
        return fail(
            ST_BAD_VALUE,
            "%s and %s are shards of builds from different %s, so nothing was loaded; remove the older",
            QUOTE_TEXT(a->path), QUOTE_TEXT(b->path),
            a->shard.rows != b->shard.rows ? "rows" : "numbers of shards");
    return ST_OK;
}

status_t pack_set_check_alike(const struct pack_set *set, bool by_name) {
    for (size_t i = 0; i < pack_set_count(set); i++)
        for (size_t k = 0; k < i; k++)
            TRY(check_pair(pack_set_file(set, k), pack_set_file(set, i), by_name));
    return ST_OK;
}

/* The first pack of this build that is a shard, or with `index` that shard. */
static const struct pack_file *find_shard(const struct pack_set *set, const char *name,
                                          const uint64_t *index) {
    for (size_t i = 0; i < pack_set_count(set); i++) {
        const struct pack_file *file = pack_set_file(set, i);
        if (file->shard.count && (!index || file->shard.index == *index) && strcmp(file->name, name) == 0)
            return file;
    }
    return NULL;
}

bool pack_set_report_missing(const struct pack_set *set, const struct reporter *reporter) {
    enum { SHOWN = 20 };
    bool whole = true;
    for (size_t i = 0; i < pack_set_count(set); i++) {
        const struct pack_file *file = pack_set_file(set, i);
        SCOPED_BUFFER list = {0};
        size_t missing = 0;
        for (uint64_t index = 0;
             file == find_shard(set, file->name, NULL) && index < file->shard.count && missing <= SHOWN;
             index++)
            if (!find_shard(set, file->name, &index))
                buffer_printf(&list, missing++ == SHOWN ? " ..." : " %ju/%ju", (uintmax_t)index,
                              (uintmax_t)file->shard.count);
        if (missing)
            reporter_say(reporter, "%s: missing shard%s%s; build each with --shard", file->name,
                         plural(missing), buffer_text(&list));
        whole &= missing == 0;
    }
    return whole;
}

struct visit {
    const struct pack_file *file;
    struct intake *intake; /* NULL to check alone */
    const struct reporter *reporter;
};

static status_t read_entries(struct pack_reader *reader, void *context) {
    struct visit *visit = context;
    struct progress progress = progress_begin(visit->reporter, "checking", visit->file->count);
    status_t status;
    for (struct slice entry; (status = pack_reader_next(reader, &entry)) == ST_OK;) {
        if (reader->count <= reader->pieces)
            continue;
        progress.done++;
        progress.bytes += entry.size;
        if (visit->intake)
            TRY(intake_add_entry(visit->intake, visit->file->path, entry));
        else
            progress_show(&progress);
    }
    if (status == ST_MISS && reader->chain != visit->file->identity)
        return fail(ST_IO, "it was replaced while it was read");
    return status == ST_MISS ? ST_OK : status;
}

status_t pack_file_dataset(const struct pack_file *file, pc_cache *cache, const char *name,
                           pc_dataset_options options, pc_dataset **dataset) {
    options.size = sizeof options;
    options.config = file->config;
    /* Its values were let in once, under whatever options that took. */
    options.allow_empty = options.allow_nonfinite = true;
    TRY(pc_dataset_new(cache, name, &options, dataset));
    if (!options.tag)
        builds_ignore(*dataset);
    return ST_OK;
}

static status_t store_piece(pc_dataset *dataset, struct slice entry) {
    pc_record *record;
    json_auto_t *name = NULL;
    TRY(pc_value_unpack((pc_bytes){entry.data, entry.size}, &record));
    const pc_value *value = pc_record_value(record);
    status_t status = ST_OK;
    if (value->kind == PC_BYTES && value->as.bytes.size)
        status = piece_write(&(struct piece_writer){dataset, .stores = true},
                             slice_of(value->as.bytes.data, value->as.bytes.size), &name);
    pc_record_free(record);
    return status;
}

static status_t store_pieces(struct pack_reader *reader, void *dataset) {
    status_t status = ST_OK;
    for (struct slice entry;
         reader->count < reader->pieces && (status = pack_reader_next(reader, &entry)) == ST_OK;)
        TRY(store_piece(dataset, entry));
    return status == ST_MISS ? ST_OK : status;
}

status_t pack_file_store_pieces(const struct pack_file *file, pc_dataset *dataset) {
    return with_reader(file, store_pieces, dataset);
}

status_t pack_check(const struct pack_file *files, size_t count, const struct reporter *reporter) {
    for (size_t i = 0; i < count; i++)
        TRY(with_reader(&files[i], read_entries, &(struct visit){&files[i], NULL, reporter}));
    return ST_OK;
}

status_t pack_file_read(const struct pack_file *file, struct intake *intake) {
    TRY(with_reader(file, read_entries, &(struct visit){file, intake, intake->progress.reporter}));
    return intake_flush(intake);
}
