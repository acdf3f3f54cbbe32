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
    files->home->known_folders += (exists - files->exists) * hash_name(files->name);
    files->exists = exists;
}

static status_t displace(const struct variant_files *files) {
    return data_directory_displace(files->home, data_directory_describe(files->home, files->name).text);
}

/* The mark stands for the metadata's checksum line, or for its absence. */
static status_t read_mark(int folder, uint64_t *mark) {
    uint8_t line[CHECKSUM_LINE_SIZE] = {0};
    int fd = openat(folder, METADATA_FILE, O_RDONLY | O_CLOEXEC);
    bool failed = fd < 0 ? errno != ENOENT : !file_read_at(fd, line, sizeof line, 0) && errno != ENODATA;
    status_t status = failed ? fail_errno("cannot read its metadata") : ST_OK;
    if (fd >= 0)
        close(fd);
    *mark = checksum_64(slice_of(line, sizeof line), 0);
    return status;
}

static status_t open_folder(const struct variant_files *files, int *folder) {
    if (!files->exists)
        return fail(ST_NO_DATASET, "the dataset was flushed");
    TRY(data_directory_check(files->home));
    if ((*folder = durable_open_folder(files->home->variants, files->name)) < 0)
        return errno == ENOENT || errno == ENOTDIR ? status_failed(displace(files))
                                                   : fail_errno("cannot open it");
    uint64_t mark;
    status_t status = read_mark(*folder, &mark);
    if (status == ST_OK && mark != files->marks[0] && mark != files->marks[1])
        status = displace(files);
    if (status != ST_OK)
        close(*folder);
    return status;
}

status_t variant_files_check(const struct variant_files *files) {
    int folder;
    TRY(blame(files, open_folder(files, &folder)));
    close(folder);
    return ST_OK;
}

static void append_checksummed(struct buffer *out, struct slice metadata) {
    buffer_printf(out, "%016" PRIx64 "\n", checksum_64(metadata, 0));
    buffer_append(out, metadata.data, metadata.size);
}

static status_t write_into(struct variant_files *files, int folder, struct slice metadata) {
    struct buffer contents = {0};
    append_checksummed(&contents, metadata);
    status_t status = buffer_status(&contents);
    if (status == ST_OK)
        status = read_mark(folder, &files->marks[0]);
    if (status == ST_OK) {
        files->marks[1] = checksum_64(slice_of(contents.data, CHECKSUM_LINE_SIZE), 0);
        status = durable_replace(folder, METADATA_FILE, buffer_slice(&contents));
    }
    if (status == ST_OK) {
        files->marks[0] = files->marks[1];
        status = durable_replace(folder, SPARE_FILE, buffer_slice(&contents));
    }
    buffer_fini(&contents);
    return status;
}

status_t variant_files_write(struct variant_files *files, struct slice metadata) {
    int folder;
    TRY(blame(files, open_folder(files, &folder)));
    status_t status = write_into(files, folder, metadata);
    close(folder);
    return blame(files, status);
}

static status_t read_checked(int folder, const char *name, struct buffer *metadata) {
    metadata->size = 0;
    if (faccessat(folder, name, F_OK, 0) != 0 && errno == ENOENT)
        return fail(ST_CORRUPT, "%s is missing", QUOTE_TEXT(name));
    TRY(file_read_in(folder, name, MAX_METADATA_SIZE, metadata));
    size_t line = smaller(CHECKSUM_LINE_SIZE, metadata->size);
    struct buffer expected = {0};
    append_checksummed(&expected, slice_after(buffer_slice(metadata), line));
    status_t status = buffer_status(&expected);
    if (status == ST_OK && !slice_equal(buffer_slice(&expected), buffer_slice(metadata)))
        status = fail(ST_CORRUPT, "%s fails its checksum", QUOTE_TEXT(name));
    buffer_fini(&expected);
    buffer_consume(metadata, line);
    return status;
}

status_t variant_files_read(struct variant_files *files, struct buffer *metadata) {
    int folder = durable_open_folder(files->home->variants, files->name);
    if (folder < 0)
        return fail_errno("cannot open it");
    status_t status = read_mark(folder, &files->marks[0]);
    files->marks[1] = files->marks[0];
    if (status == ST_OK)
        status = read_checked(folder, METADATA_FILE, metadata);
    if (status == ST_CORRUPT)
        status = read_checked(folder, SPARE_FILE, metadata);
    close(folder);
    return status;
}

status_t variant_files_write_piece(const struct variant_files *files, struct slice piece) {
    int folder;
    TRY(blame(files, open_folder(files, &folder)));
    status_t status = durable_replace(folder, PATH(PIECE_FILE, piece_digest(piece)), piece);
    close(folder);
    return blame(files, status);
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
    int folder;
    TRY(blame(files, open_folder(files, &folder)));
    durable_remove_tree(folder, PATH(GENERATION, generation));
    close(folder);
    return ST_OK;
}

status_t variant_files_keep_damaged(const struct variant_files *files, uint64_t generation) {
    int folder;
    TRY(blame(files, open_folder(files, &folder)));
    durable_remove_tree(folder, "damaged");
    renameat(folder, PATH(GENERATION, generation), folder, "damaged");
    close(folder);
    return ST_OK;
}

static status_t fill_directory(struct variant_files *files, const char *name, struct slice metadata,
                               uint64_t generation) {
    int variants = files->home->variants;
    int folder = mkdirat(variants, name, 0700) == 0 ? durable_open_folder(variants, name) : -1;
    if (folder < 0)
        return blame(files, fail_errno("cannot create it"));
    status_t status = environment_create(files->home, PATH("%s/" GENERATION, name, generation));
    if (status == ST_OK)
        status = blame(files, write_into(files, folder, metadata));
    close(folder);
    return status;
}

static bool is_loadable(struct variant_files files) {
    struct buffer metadata = {0};
    status_t status = variant_files_read(&files, &metadata);
    buffer_fini(&metadata);
    return status == ST_OK;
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
    int folder;
    TRY(blame(files, open_folder(files, &folder)));
    status_t status = blame(files, durable_rename(variants, files->name, doomed.text));
    if (status == ST_OK && !file_is_at(folder, variants, doomed.text)) {
        renameat(variants, doomed.text, variants, files->name);
        status = displace(files);
    }
    set_exists(files, file_is_at(folder, variants, files->name));
    close(folder);
    if (status == ST_OK)
        durable_remove_tree(variants, doomed.text);
    return status;
}

struct sweep {
    uint64_t current, draft;
    bool has_current, has_others;
};

static void sweep_entry(int folder, const char *name, void *context) {
    struct sweep *sweep = context;
    char *end;
    uint64_t id = strtoull(name, &end, 16);
    if (end != name + 16 || *end || id == sweep->current || id == sweep->draft)
        return;
    sweep->has_others = true;
    if (sweep->has_current)
        durable_remove_tree(folder, name);
}

status_t variant_files_sweep(const struct variant_files *files, uint64_t current, uint64_t draft) {
    int folder;
    TRY(open_folder(files, &folder));
    struct sweep sweep = {current, draft,
                          .has_current = faccessat(folder, PATH(GENERATION, current), F_OK, 0) == 0};
    status_t status = durable_list(folder, sweep_entry, &sweep);
    close(folder);
    if (status == ST_OK && sweep.has_others && !sweep.has_current)
        return fail(ST_CORRUPT,
                    "its metadata names a generation that is missing, and not the one that is there");
    return status;
}

void variant_files_set_aside(struct variant_files *files) {
    int variants = files->home->variants;
    struct path aside = path_format("%s.damaged", files->name);
    durable_remove_tree(variants, aside.text);
    set_exists(files, renameat(variants, files->name, variants, aside.text) != 0);
}

struct scan {
    struct data_directory *home;
    void (*found)(void *context, struct variant_files files);
    void *context;
};

static void scan_entry(int folder, const char *name, void *context) {
    const struct scan *scan = context;
    if (strspn(name, "0123456789abcdef") != DIRECTORY_NAME_LENGTH)
        return;
    const char *suffix = name + DIRECTORY_NAME_LENGTH;
    struct variant_files files = {.home = scan->home};
    memcpy(files.name, name, DIRECTORY_NAME_LENGTH);
    set_exists(&files, *suffix == '\0');
    if (files.exists)
        scan->found(scan->context, files);
    else if (strcmp(suffix, ".new") == 0 || strcmp(suffix, ".old") == 0)
        durable_remove_tree(folder, name);
}

status_t variant_files_scan(struct data_directory *home,
                            void (*found)(void *context, struct variant_files files), void *context) {
    home->known_folders = 0;
    return durable_list(home->variants, scan_entry, &(struct scan){home, found, context});
}

static void add_if_variant(int folder, const char *name, void *sum) {
    (void)folder;
    if (strspn(name, "0123456789abcdef") == DIRECTORY_NAME_LENGTH && !name[DIRECTORY_NAME_LENGTH])
        *(uint64_t *)sum += hash_name(name);
}

status_t variant_files_check_listing(struct data_directory *home) {
    uint64_t found = 0;
    TRY(durable_list(home->variants, add_if_variant, &found));
    return found == home->known_folders
               ? ST_OK
               : data_directory_displace(home, data_directory_describe(home, "*").text);
}

static void count_if_set_aside(int folder, const char *name, void *count) {
    (void)folder;
    *(size_t *)count += strstr(name, ".damaged") != NULL;
}

size_t variant_files_count_set_aside(const struct data_directory *home) {
    size_t count = 0;
    return durable_list(home->variants, count_if_set_aside, &count) == ST_OK ? count : 0;
}
