#include "variant_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "build_heads.h"
#include "durable.h"
#include "environment.h"
#include "text.h"

/* Without its metadata a variant's records are of no use, so there are two copies. */
#define METADATA_FILE "variant"
#define SPARE_FILE "variant.spare"
#define GENERATION "%016" PRIx64
#define PIECE_FILE "%016" PRIx64 ".piece"

enum { CHECKSUM_LINE_SIZE = 17, MAX_METADATA_SIZE = 16 << 20 };

struct path variant_files_generation(const struct variant_files *files, uint64_t generation) {
    return path_format("%s/" GENERATION, files->name, generation);
}

static status_t blame(const struct variant_files *files, status_t status) {
    return status == ST_OK || status == ST_UNAVAILABLE || status == ST_NO_DATASET
               ? status
               : blame_file(data_directory_describe(files->home, files->name).text, status);
}

static uint64_t hash_name(const char *name) {
    return checksum_64(slice_of_text(name), 0);
}

static void set_exists(struct variant_files *files, bool exists) {
    if (exists && !files->exists)
        files->home->known_folders += hash_name(files->name);
    if (!exists && files->exists)
        files->home->known_folders -= hash_name(files->name);
    files->exists = exists;
}

static status_t displace(const struct variant_files *files) {
    return data_directory_displace(files->home, data_directory_describe(files->home, files->name).text);
}

/* A digest of the metadata's checksum line, or of its absence. */
static status_t read_version(int folder, uint64_t *version) {
    uint8_t line[CHECKSUM_LINE_SIZE] = {0};
    SCOPED_FD fd = openat(folder, METADATA_FILE, O_RDONLY | O_CLOEXEC);
    bool failed = fd < 0 ? errno != ENOENT : !file_read_at(fd, line, sizeof line, 0) && errno != ENODATA;
    *version = checksum_64(slice_of(line, sizeof line), 0);
    return failed ? fail_errno("cannot read its metadata") : ST_OK;
}

/* The caller closes `folder`, also after a failure. */
static status_t open_folder(const struct variant_files *files, int *folder) {
    if (!files->exists)
        return fail(ST_NO_DATASET, "the dataset was flushed");
    TRY(data_directory_check(files->home));
    if ((*folder = durable_open_folder(files->home->variants, files->name)) < 0)
        return errno == ENOENT || errno == ENOTDIR ? status_failed(displace(files))
                                                   : fail_errno("cannot open it");
    uint64_t version;
    TRY(read_version(*folder, &version));
    return version == files->versions[0] || version == files->versions[1] ? ST_OK : displace(files);
}

status_t variant_files_check(const struct variant_files *files) {
    SCOPED_FD folder = -1;
    return blame(files, open_folder(files, &folder));
}

static struct formatted checksum_line(struct slice metadata) {
    return text_format("%016" PRIx64 "\n", checksum_64(metadata, 0));
}

static status_t write_into(struct variant_files *files, int folder, struct slice metadata) {
    SCOPED_BUFFER contents = {0};
    buffer_append_text(&contents, checksum_line(metadata).text);
    buffer_append(&contents, metadata.data, metadata.size);
    TRY(buffer_status(&contents));
    TRY(read_version(folder, &files->versions[0]));
    files->versions[1] = checksum_64(slice_of(contents.data, CHECKSUM_LINE_SIZE), 0);
    TRY(durable_replace(folder, METADATA_FILE, buffer_slice(&contents)));
    files->versions[0] = files->versions[1];
    return durable_replace(folder, SPARE_FILE, buffer_slice(&contents));
}

status_t variant_files_write(struct variant_files *files, struct slice metadata) {
    SCOPED_FD folder = -1;
    TRY(blame(files, open_folder(files, &folder)));
    return blame(files, write_into(files, folder, metadata));
}

static status_t read_checked(int folder, const char *name, struct buffer *metadata) {
    metadata->size = 0;
    if (faccessat(folder, name, F_OK, 0) != 0 && errno == ENOENT)
        return fail(ST_CORRUPT, "%s is missing", QUOTE_TEXT(name));
    TRY(file_read_in(folder, name, MAX_METADATA_SIZE, metadata));
    size_t line = smaller(CHECKSUM_LINE_SIZE, metadata->size);
    if (!slice_is(slice_of(metadata->data, line),
                  checksum_line(slice_after(buffer_slice(metadata), line)).text))
        return fail(ST_CORRUPT, "%s fails its checksum", QUOTE_TEXT(name));
    buffer_consume(metadata, line);
    return ST_OK;
}

status_t variant_files_read(struct variant_files *files, struct buffer *metadata) {
    SCOPED_FD folder = durable_open_folder(files->home->variants, files->name);
    if (folder < 0)
        return fail_errno("cannot open it");
    TRY(read_version(folder, &files->versions[0]));
    files->versions[1] = files->versions[0];
    status_t status = read_checked(folder, METADATA_FILE, metadata);
    return status == ST_CORRUPT ? read_checked(folder, SPARE_FILE, metadata) : status;
}

status_t variant_files_write_piece(const struct variant_files *files, struct slice piece) {
    SCOPED_FD folder = -1;
    TRY(blame(files, open_folder(files, &folder)));
    return blame(files, durable_replace(folder, PATH(PIECE_FILE, piece_digest(piece)), piece));
}

status_t variant_files_read_piece(const struct data_directory *home, const char *folder, uint64_t digest,
                                  struct buffer *piece) {
    struct path path = path_format("%s/" PIECE_FILE, folder, digest);
    if (faccessat(home->variants, path.text, F_OK, 0) != 0 && errno == ENOENT)
        return fail(ST_MISS, "it has no such piece");
    return file_read_in(home->variants, path.text, CEILING_VALUE_SIZE, piece);
}

void variant_files_remove_piece(const struct variant_files *files, uint64_t digest) {
    unlinkat(files->home->variants, PATH("%s/" PIECE_FILE, files->name, digest), 0);
}

status_t variant_files_add_generation(const struct variant_files *files, uint64_t generation) {
    TRY(variant_files_check(files));
    return environment_create(files->home, variant_files_generation(files, generation).text);
}

status_t variant_files_remove_generation(const struct variant_files *files, uint64_t generation) {
    if (!files->exists)
        return ST_OK;
    SCOPED_FD folder = -1;
    TRY(blame(files, open_folder(files, &folder)));
    durable_remove_tree(folder, PATH(GENERATION, generation));
    return ST_OK;
}

status_t variant_files_keep_damaged(const struct variant_files *files, uint64_t generation) {
    SCOPED_FD folder = -1;
    TRY(blame(files, open_folder(files, &folder)));
    durable_remove_tree(folder, "damaged");
    renameat(folder, PATH(GENERATION, generation), folder, "damaged");
    return ST_OK;
}

static status_t fill_directory(struct variant_files *files, const char *name, struct slice metadata,
                               uint64_t generation) {
    int variants = files->home->variants;
    SCOPED_FD folder = mkdirat(variants, name, 0700) == 0 ? durable_open_folder(variants, name) : -1;
    if (folder < 0)
        return blame(files, fail_errno("cannot create it"));
    TRY(environment_create(files->home, PATH("%s/" GENERATION, name, generation)));
    return blame(files, write_into(files, folder, metadata));
}

static bool is_loadable(struct variant_files files) {
    SCOPED_BUFFER metadata = {0};
    return variant_files_read(&files, &metadata) == ST_OK;
}

status_t variant_files_create(struct variant_files *files, struct slice metadata, uint64_t generation) {
    TRY(data_directory_check(files->home));
    int variants = files->home->variants;
    /* Someone has copied it in since the start. */
    if (is_loadable(*files))
        return displace(files);
    struct path unfinished = path_format("%s.new", files->name);
    durable_remove_tree(variants, unfinished.text);
    status_t status = fill_directory(files, unfinished.text, metadata, generation);
    /* Where only the sync after the rename failed, the next attempt needs the name free again. */
    if (status == ST_OK &&
        (status = blame(files, durable_rename(variants, unfinished.text, files->name))) != ST_OK &&
        faccessat(variants, unfinished.text, F_OK, 0) != 0)
        renameat(variants, files->name, variants, unfinished.text);
    if (status != ST_OK)
        durable_remove_tree(variants, unfinished.text);
    set_exists(files, status == ST_OK);
    return status;
}

status_t variant_files_destroy(struct variant_files *files) {
    if (!files->exists)
        return ST_OK;
    int variants = files->home->variants;
    struct path doomed = path_format("%s.old", files->name);
    durable_remove_tree(variants, doomed.text);
    SCOPED_FD folder = -1;
    TRY(blame(files, open_folder(files, &folder)));
    status_t status = blame(files, durable_rename(variants, files->name, doomed.text));
    if (status == ST_OK && !file_is_at(folder, variants, doomed.text)) {
        renameat(variants, doomed.text, variants, files->name);
        status = displace(files);
    }
    set_exists(files, file_is_at(folder, variants, files->name));
    if (status == ST_OK)
        durable_remove_tree(variants, doomed.text);
    return status;
}

status_t variant_files_sweep(const struct variant_files *files, uint64_t current, uint64_t draft) {
    SCOPED_FD folder = -1;
    SCOPED_DIR *listing = NULL;
    TRY(open_folder(files, &folder));
    TRY(durable_list(folder, &listing));
    for (const char *name; (name = directory_next_name(listing));) {
        char *end;
        uint64_t id = strtoull(name, &end, 16);
        if (end != name + 16 || *end || id == current || id == draft)
            continue;
        if (faccessat(folder, PATH(GENERATION, current), F_OK, 0) != 0)
            return fail(ST_CORRUPT,
                        "its metadata names a generation that is missing, and not the one that is there");
        durable_remove_tree(folder, name);
    }
    return ST_OK;
}

void variant_files_set_aside(struct variant_files *files) {
    int variants = files->home->variants;
    struct path aside = path_format("%s.damaged", files->name);
    durable_remove_tree(variants, aside.text);
    set_exists(files, renameat(variants, files->name, variants, aside.text) != 0);
}

/* Whether this is the name of a variant's folder, followed by `suffix`. */
static bool is_folder_name(const char *name, const char *suffix) {
    return strspn(name, "0123456789abcdef") == DIRECTORY_NAME_LENGTH &&
           strcmp(name + DIRECTORY_NAME_LENGTH, suffix) == 0;
}

status_t variant_files_scan(struct data_directory *home,
                            status_t (*found)(void *context, struct variant_files files), void *context) {
    SCOPED_DIR *listing = NULL;
    TRY(durable_list(home->variants, &listing));
    home->known_folders = 0;
    for (const char *name; (name = directory_next_name(listing));) {
        if (is_folder_name(name, ".new") || is_folder_name(name, ".old"))
            durable_remove_tree(home->variants, name);
        if (!is_folder_name(name, ""))
            continue;
        struct variant_files files = {.home = home};
        memcpy(files.name, name, DIRECTORY_NAME_LENGTH);
        set_exists(&files, true);
        TRY(found(context, files));
    }
    return ST_OK;
}

status_t variant_files_check_listing(struct data_directory *home) {
    uint64_t found = 0;
    SCOPED_DIR *listing = NULL;
    TRY(durable_list(home->variants, &listing));
    for (const char *name; (name = directory_next_name(listing));)
        found += is_folder_name(name, "") ? hash_name(name) : 0;
    return found == home->known_folders
               ? ST_OK
               : data_directory_displace(home, data_directory_describe(home, "*").text);
}

size_t variant_files_count_set_aside(const struct data_directory *home) {
    size_t count = 0;
    SCOPED_DIR *listing = directory_open_stream(home->variants, ".");
    for (const char *name; (name = directory_next_name(listing));)
        count += strstr(name, ".damaged") != NULL;
    return count;
}
