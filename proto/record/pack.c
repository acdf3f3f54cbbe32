#include "pack.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "build_heads.h"
#include "canonical.h"
#include "coding.h"
#include "description.h"
#include "identity.h"
#include "json_fields.h"
#include "json_walk.h"
#include "record.h"

enum { MAX_HEADER_SIZE = 8 << 20 };

struct start {
    char magic[7];
    uint8_t version;
    uint64_t header_size;
    uint64_t checksum; /* of the header */
};

/* As long as a record's prefix, in whose place it stands. */
struct end {
    char magic[16];
    uint64_t count;
    uint64_t chain;
};

static const char end_magic[16] = PACK_MAGIC " END";

_Static_assert(sizeof(struct start) == 24 && sizeof(struct end) == RECORD_PREFIX_SIZE,
               "the layout is published");

static uint64_t extend_chain(uint64_t chain, const struct record *record) {
    return checksum_64(slice_of(&record->checksum, sizeof record->checksum), chain);
}

status_t pack_writer_begin(struct pack_writer *writer, const char *path, const char *name, const char *config,
                           const json_t *evidence, const struct shard *shard, bool keeps_coded) {
    *writer = (struct pack_writer){.keeps_coded = keeps_coded};
    TRY(output_begin(&writer->output, path));
    SCOPED_BUFFER header = {0};
    buffer_append_text(&header, "{\"name\":");
    canonical_append_string(&header, slice_of_text(name));
    buffer_append_text(&header, ",\"config\":");
    canonical_append_string(&header, slice_of_text(config));
    char *entry = json_dumps(evidence, JSON_COMPACT);
    if (entry && strlen(entry) <= MAX_CONFIG_SIZE) {
        buffer_append_text(&header, ",\"evidence\":");
        canonical_append_string(&header, slice_of_text(entry));
    }
    free(entry);
    json_auto_t *pieces = heads_pieces(evidence);
    header.failed |= !pieces;
    if (json_object_size(pieces))
        buffer_printf(&header, ",\"pieces\":%zu", json_object_size(pieces));
    if (shard)
        buffer_printf(&header, ",\"shard\":%ju,\"shards\":%ju,\"rows\":\"%016jx\"", (uintmax_t)shard->index,
                      (uintmax_t)shard->count, (uintmax_t)shard->rows);
    buffer_append_text(&header, "}");
    writer->chain = checksum_64(buffer_slice(&header), 0);
    struct start start = {.version = FORMAT_TRACED, .header_size = header.size, .checksum = writer->chain};
    memcpy(start.magic, PACK_MAGIC, sizeof start.magic);
    TRY(buffer_status(&header));
    TRY(output_write(&writer->output, slice_of(&start, sizeof start)));
    return output_write(&writer->output, buffer_slice(&header));
}

status_t pack_writer_add(struct pack_writer *writer, struct slice entry) {
    struct record record = {0};
    record_locate(entry, &record);
    if (record.is_coded && !writer->keeps_coded) {
        SCOPED_BUFFER plain = {0};
        TRY(coding_append_plain(&plain, &record, RECORD_NO_SEED));
        return pack_writer_add(writer, buffer_slice(&plain));
    }
    writer->chain = extend_chain(writer->chain, &record);
    writer->count++;
    return output_write(&writer->output, entry);
}

status_t pack_writer_end(struct pack_writer *writer, status_t status) {
    struct end end = {.count = writer->count, .chain = writer->chain};
    memcpy(end.magic, end_magic, sizeof end.magic);
    return output_end(&writer->output,
                      status == ST_OK ? output_write(&writer->output, slice_of(&end, sizeof end)) : status);
}

static status_t check_header(struct pack_reader *reader) {
    static const char *const used[] = {"name", "config",   "shard",  "shards",
                                       "rows", "evidence", "pieces", NULL};
    struct json_walk walk = {.rest = buffer_slice(&reader->record), .complaint = "it is no JSON"};
    if (json_walk_take(&walk, used, &reader->header) != ST_OK || json_walk_end(&walk) != ST_OK)
        return fail(ST_CORRUPT, "its header is damaged: %s", failure_text());
    const json_t *header = reader->header;
    reader->name = field_text(header, "name");
    reader->config = field_text(header, "config");
    reader->evidence = field_text(header, "evidence");
    reader->pieces = field_number(header, "pieces");
    reader->shard = (struct shard){field_number(header, "shard"), field_number(header, "shards"),
                                   strtoull(field_text(header, "rows"), NULL, 16)};
    json_auto_t *config = NULL;
    bool fit = identity_check_name(slice_of_text(reader->name)) == ST_OK &&
               canonical_parse(slice_of_text(reader->config), &config) == ST_OK &&
               reader->shard.index < larger(reader->shard.count, 1);
    return fit ? ST_OK : fail(ST_CORRUPT, "its header lacks a name or a config");
}

status_t pack_reader_init(struct pack_reader *reader, FILE *file) {
    *reader = (struct pack_reader){.file = file};
    struct start start;
    TRY(stream_read(file, &start, sizeof start));
    if (memcmp(start.magic, PACK_MAGIC, sizeof start.magic) != 0)
        return fail(ST_BAD_VALUE, "it is no pack; if it has another format, name that with import --format");
    if (start.version < FORMAT_PLAIN || start.version > FORMAT_TRACED)
        return fail(ST_UNSUPPORTED,
                    "it is a pack of format %d, and this version reads up to %d; upgrade phonocache",
                    start.version, FORMAT_TRACED);
    reader->format = start.version;
    if (start.header_size > MAX_HEADER_SIZE)
        return fail(ST_CORRUPT, "its header is damaged");
    TRY(stream_append(file, &reader->record, start.header_size));
    reader->chain = checksum_64(buffer_slice(&reader->record), 0);
    return reader->chain == start.checksum ? check_header(reader)
                                           : fail(ST_CORRUPT, "its header fails its checksum");
}

static status_t check_end(const struct pack_reader *reader) {
    struct end end;
    memcpy(&end, reader->record.data, sizeof end);
    if (end.count != reader->count || end.chain != reader->chain)
        return fail(ST_CORRUPT, "it is damaged: its records are not those that its end lists");
    return getc(reader->file) == EOF
               ? ST_MISS
               : fail(ST_CORRUPT, "more bytes follow its end; packs cannot be joined with cat");
}

static status_t read_more(struct pack_reader *reader, size_t size) {
    status_t status = stream_append(reader->file, &reader->record, size);
    return status == ST_BAD_VALUE
               ? fail(status, "cut short after %ju whole records", (uintmax_t)reader->count)
               : status;
}

status_t pack_reader_next(struct pack_reader *reader, struct slice *entry) {
    reader->record.size = 0;
    TRY(read_more(reader, RECORD_PREFIX_SIZE));
    if (memcmp(reader->record.data, end_magic, sizeof end_magic) == 0)
        return check_end(reader);
    struct record record;
    bool located = record_locate(buffer_slice(&reader->record), &record) &&
                   record_size(&record) <= CEILING_VALUE_SIZE + MAX_RECORD_OVERHEAD;
    if (located)
        TRY(read_more(reader, record_size(&record) - RECORD_PREFIX_SIZE));
    *entry = buffer_slice(&reader->record);
    if (!located || !record_open(*entry, RECORD_NO_SEED, &record) || record_check_key(record.key) != ST_OK ||
        !description_valid(record.description, record.plain_size, &(struct description_extent){0}))
        return fail(ST_CORRUPT, "it is damaged: its record %ju fails its checksum",
                    (uintmax_t)reader->count + 1);
    reader->chain = extend_chain(reader->chain, &record);
    reader->count++;
    return ST_OK;
}

status_t pack_reader_peek_end(const struct pack_reader *reader, uint64_t *count, uint64_t *chain) {
    struct stat file;
    struct end end;
    if (fstat(fileno(reader->file), &file) != 0 ||
        !file_read_at(fileno(reader->file), &end, sizeof end, (uint64_t)file.st_size - sizeof end) ||
        memcmp(end.magic, end_magic, sizeof end.magic) != 0)
        return fail(ST_BAD_VALUE, "cut short, or damaged: its end is missing");
    *count = end.count;
    *chain = end.chain;
    return ST_OK;
}

void pack_reader_fini(struct pack_reader *reader) {
    json_decref(reader->header);
    buffer_fini(&reader->record);
}
