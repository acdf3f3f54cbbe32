#include "variant_files.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "durable.h"
#include "environment.h"
#include "identity.h"
#include "text.h"

/* Without its description a variant's records are of no use, so there are two. */
#define DESCRIPTION_FILE "%s/variant"
#define SPARE_FILE "%s/variant.spare"

enum { CHECKSUM_LINE_SIZE = 17, MAX_DESCRIPTION_SIZE = 16 << 20 };

struct path variant_files_generation(const char *variant, uint64_t generation) {
    return path_format("%s/%016" PRIx64, variant, generation);
}

static void append_checksummed(struct buffer *out, struct slice description) {
    buffer_printf(out, "%016" PRIx64 "\n", checksum_64(description, 0));
    buffer_append(out, description.data, description.size);
}

status_t variant_files_write(const char *variant, struct slice description) {
    struct buffer contents = {0};
    append_checksummed(&contents, description);
    status_t status = buffer_status(&contents);
    if (status == ST_OK)
        status = durable_replace(PATH(DESCRIPTION_FILE, variant), buffer_slice(&contents));
    if (status == ST_OK)
        status = durable_replace(PATH(SPARE_FILE, variant), buffer_slice(&contents));
    buffer_fini(&contents);
    return status;
}

static status_t read_checked(const char *path, struct buffer *description) {
    description->size = 0;
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return fail(ST_CORRUPT, "%s is missing", QUOTE_TEXT(path));
    TRY(file_read(path, MAX_DESCRIPTION_SIZE, description));
    size_t line = smaller(CHECKSUM_LINE_SIZE, description->size);
    struct buffer expected = {0};
    append_checksummed(&expected, slice_after(buffer_slice(description), line));
    status_t status = buffer_status(&expected);
    if (status == ST_OK && !slice_equal(buffer_slice(&expected), buffer_slice(description)))
        status = fail(ST_CORRUPT, "%s fails its checksum", QUOTE_TEXT(path));
    buffer_fini(&expected);
    buffer_consume(description, line);
    return status;
}

status_t variant_files_read(const char *variant, struct buffer *description) {
    status_t status = read_checked(PATH(DESCRIPTION_FILE, variant), description);
    return status == ST_CORRUPT ? read_checked(PATH(SPARE_FILE, variant), description) : status;
}

void variant_files_set_aside(const char *variant) {
    durable_remove_tree(PATH("%s.damaged", variant));
    rename(variant, PATH("%s.damaged", variant));
}

size_t variant_files_count_set_aside(const struct data_directory *directory) {
    DIR *listing = opendir(directory->variants.text);
    if (!listing)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += strstr(entry->d_name, ".damaged") != NULL;
    closedir(listing);
    return count;
}

static status_t fill_directory(const char *directory, struct slice description, uint64_t generation) {
    TRY(directory_create(directory, 0700));
    struct path first = variant_files_generation(directory, generation);
    TRY(environment_create(first.text));
    return variant_files_write(directory, description);
}

status_t variant_files_create(const char *variant, struct slice description, uint64_t generation) {
    struct path unfinished = path_format("%s.new", variant);
    durable_remove_tree(unfinished.text);
    status_t status = fill_directory(unfinished.text, description, generation);
    /* Where only the sync after the rename failed, the next attempt needs the name free again. */
    if (status == ST_OK && (status = durable_rename(unfinished.text, variant)) != ST_OK &&
        access(unfinished.text, F_OK) != 0)
        rename(variant, unfinished.text);
    if (status != ST_OK)
        durable_remove_tree(unfinished.text);
    return status;
}

status_t variant_files_destroy(const char *variant) {
    if (access(variant, F_OK) != 0)
        return ST_OK;
    struct path doomed = path_format("%s.old", variant);
    durable_remove_tree(doomed.text);
    TRY(durable_rename(variant, doomed.text));
    durable_remove_tree(doomed.text);
    return ST_OK;
}

status_t variant_files_scan(const struct data_directory *directory,
                            void (*found)(void *context, const char *variant), void *context) {
    DIR *listing = opendir(directory->variants.text);
    if (!listing)
        return fail_errno("cannot list %s", QUOTE_TEXT(directory->variants.text));
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strspn(entry->d_name, "0123456789abcdef") != DIRECTORY_NAME_LENGTH)
            continue;
        const char *suffix = entry->d_name + DIRECTORY_NAME_LENGTH;
        struct path path = path_format("%s/%s", directory->variants.text, entry->d_name);
        if (*suffix == '\0')
            found(context, path.text);
        else if (strcmp(suffix, ".new") == 0 || strcmp(suffix, ".old") == 0)
            durable_remove_tree(path.text);
    }
    closedir(listing);
    return ST_OK;
}

void variant_files_sweep(const char *variant, uint64_t current, uint64_t draft) {
    DIR *listing = opendir(variant);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char *end;
        uint64_t id = strtoull(entry->d_name, &end, 16);
        if (end == entry->d_name + 16 && *end == '\0' && id != current && id != draft)
            durable_remove_tree(PATH("%s/%s", variant, entry->d_name));
    }
    closedir(listing);
}
