#include "uses.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "bounds.h"
#include "command_files.h"
#include "json_fields.h"

enum {
    SHOWN_DIGITS = 16,
    MAX_NAMED_ENTRIES = 1000, /* a larger folder in a command is taken for a corpus, not a model */
};

/* From this size on, the daemon remembers a file's digest. */
#define LARGE_FILE (16 * MIB)

struct walk {
    pc_cache *cache;
    bool skips_hidden;
    size_t entries_left;
};

struct ancestor {
    struct stat folder;
    const struct ancestor *parent;
};

status_t uses_digest_file(const char *path, pc_source *digest) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    status_t status =
        fd >= 0 && checksum_file(fd, digest->digest) ? ST_OK : fail_errno("cannot read %s", QUOTE_TEXT(path));
    if (fd >= 0)
        close(fd);
    return status;
}

static status_t digest_file(const struct walk *walk, const char *path, const struct stat *file,
                            pc_source *digest) {
    return (size_t)file->st_size >= LARGE_FILE ? pc_source_of_file(walk->cache, path, digest)
                                               : uses_digest_file(path, digest);
}

/* These change by themselves, with each commit or import. */
static bool is_content(const struct walk *walk, const char *name) {
    static const char *const others[] = {".", "..", ".git", ".hg", ".svn", "__pycache__", "phonocache.data"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcmp(name, others[i]) == 0)
            return false;
    return name[0] != '.' || !walk->skips_hidden;
}

static bool is_passed_over(const struct walk *walk, const struct stat *found, const struct ancestor *above) {
    for (; above; above = above->parent)
        if (file_is_same(found, &above->folder))
            return true;
    struct stat cache;
    const char *directory = pc_cache_directory(walk->cache);
    if (!S_ISDIR(found->st_mode))
        return !S_ISREG(found->st_mode);
    return directory && stat(directory, &cache) == 0 && file_is_same(found, &cache);
}

static int by_bytes(const struct dirent **first, const struct dirent **second) {
    return strcmp((*first)->d_name, (*second)->d_name);
}

/* ST_MISS if the walk runs out of entries. */
static status_t digest_folder(struct walk *walk, const char *path, const struct ancestor *self,
                              pc_source *digest);

/* Appends the name and the digest of one entry of the folder, if it counts. */
static status_t add_entry(struct walk *walk, const char *folder, const char *name,
                          const struct ancestor *self, struct buffer *listing) {
    if (!is_content(walk, name))
        return ST_OK;
    if (walk->entries_left-- == 0)
        return ST_MISS;
    struct path path = path_format("%s/%s", folder, name);
    struct ancestor below = {.parent = self};
    if (stat(path.text, &below.folder) != 0 || is_passed_over(walk, &below.folder, self))
        return ST_OK;
    pc_source digest = {0};
    TRY(S_ISDIR(below.folder.st_mode) ? digest_folder(walk, path.text, &below, &digest)
                                      : digest_file(walk, path.text, &below.folder, &digest));
    buffer_append(listing, name, strlen(name) + 1);
    buffer_append(listing, &digest, sizeof digest);
    return buffer_status(listing);
}

static status_t digest_folder(struct walk *walk, const char *path, const struct ancestor *self,
                              pc_source *digest) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, by_bytes);
    if (count < 0)
        return fail_errno("cannot read %s", QUOTE_TEXT(path));
    status_t status = ST_OK;
    SCOPED_BUFFER listing = {0};
    for (int i = 0; i < count; i++) {
        if (status == ST_OK)
            status = add_entry(walk, path, entries[i]->d_name, self, &listing);
        free(entries[i]);
    }
    free((void *)entries);
    checksum_128(buffer_slice(&listing), 0, digest->digest);
    return status;
}

static status_t add_path(json_t *set, const char *label, struct walk walk, const char *path) {
    struct ancestor top = {0};
    pc_source digest;
    if (stat(path, &top.folder) != 0)
        return fail_errno("cannot read %s, which the build depends on", QUOTE_TEXT(path));
    if (S_ISDIR(top.folder.st_mode))
        TRY(digest_folder(&walk, path, &top, &digest));
    else if (S_ISREG(top.folder.st_mode))
        TRY(digest_file(&walk, path, &top.folder, &digest));
    else
        return fail(ST_BAD_ARGUMENT, "--depends takes a file or a folder, and %s is neither",
                    QUOTE_TEXT(path));
    json_t *text = json_stringn(checksum_text(digest.digest).text, SHOWN_DIGITS);
    return json_object_set_new(set, label, text) == 0 ? ST_OK : fail_memory();
}

json_t *uses_digest(pc_cache *cache, const char *path) {
    json_auto_t *set = json_object();
    status_t status = add_path(set, "", (struct walk){cache, false, SIZE_MAX}, path);
    return status == ST_OK ? json_incref(json_object_get(set, "")) : NULL;
}

/* A copy of the usual data is the usual data. */
static status_t add_espeak(struct uses *uses, struct walk walk, const json_t *hello) {
    static const char label[] = "espeak-ng-data";
    TRY(add_path(uses->installed, "libespeak-ng", walk, field_text(hello, "library")));
    TRY(add_path(uses->installed, label, walk, field_text(hello, "data")));
    if (strcmp(field_text(hello, "data"), field_text(hello, "usual_data")) == 0)
        return ST_OK;
    json_auto_t *usual = json_object();
    if (add_path(usual, label, walk, field_text(hello, "usual_data")) != ST_OK ||
        !json_equal(json_object_get(usual, label), json_object_get(uses->installed, label)))
        json_object_set(uses->declared, label, json_object_get(uses->installed, label));
    return ST_OK;
}

static status_t add_named(struct uses *uses, struct walk walk, const json_t *recipe) {
    json_auto_t *paths = command_files(field_text(json_object_get(recipe, "options"), "exec"));
    walk.entries_left = MAX_NAMED_ENTRIES;
    const char *label;
    json_t *path;
    json_object_foreach (paths, label, path) {
        if (json_object_get(uses->declared, label))
            continue;
        status_t status = add_path(uses->named, label, walk, json_string_value(path));
        /* The word was only a guess at an input, so a folder that is large or locked is no failure. */
        TRY(status == ST_MISS || status == ST_DENIED ? ST_OK : status);
    }
    return paths ? ST_OK : fail_memory();
}

status_t uses_init(struct uses *uses, const struct producer *producer, const json_t *recipe,
                   bool skips_hidden) {
    *uses = (struct uses){json_object(), json_object(), json_object()};
    if (!uses->declared || !uses->named || !uses->installed)
        return fail_memory();
    struct walk walk = {producer->cache, skips_hidden, SIZE_MAX};
    if (producer->type == &producer_espeak)
        TRY(add_espeak(uses, walk, producer->hello));
    if (json_object_get(producer->hello, "vowel_clusters"))
        json_object_set(uses->declared, "vowel_clusters", json_object_get(producer->hello, "vowel_clusters"));
    const json_t *depends = json_object_get(recipe, "depends");
    for (size_t i = 0; i < json_array_size(depends); i++) {
        const char *path = json_string_value(json_array_get(depends, i));
        if (path)
            TRY(add_path(uses->declared, command_files_label(path).text, walk, path));
    }
    return producer->type == &producer_exec ? add_named(uses, walk, recipe) : ST_OK;
}

void uses_fini(struct uses *uses) {
    json_decref(uses->declared);
    json_decref(uses->named);
    json_decref(uses->installed);
}

status_t uses_named(const struct producer *producer, const json_t *recipe, json_t **named) {
    *named = json_object();
    return add_named(&(struct uses){.named = *named}, (struct walk){.cache = producer->cache}, recipe);
}

json_t *uses_counted(const struct uses *uses) {
    json_t *counted = json_copy(uses->declared);
    json_object_update(counted, uses->named);
    return counted;
}

json_t *uses_all(const struct uses *uses) {
    json_t *all = uses_counted(uses);
    json_object_update(all, uses->installed);
    return all;
}

char *uses_config(const struct uses *uses, const struct producer *producer) {
    json_auto_t *counted = uses_counted(uses);
    if (counted && !json_object_size(counted))
        return producer_config(producer);
    SCOPED_MEMORY char *text = producer_config(producer);
    json_auto_t *config = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    json_object_update_missing(counted, json_object_get(config, "uses"));
    return json_object_set(config, "uses", counted) == 0 ? json_dumps(config, JSON_COMPACT) : NULL;
}

json_t *uses_portable_config(char *config, const json_t *recipe) {
    json_t *portable = config ? json_loads(config, JSON_ALLOW_NUL, NULL) : NULL;
    free(config);
    struct path folder = path_format("%s/", field_text(recipe, "directory"));
    SCOPED_BUFFER command = {0};
    const char *rest = field_text(portable, "command");
    for (const char *at; strlen(folder.text) > 2 && (at = strstr(rest, folder.text));
         rest = at + strlen(folder.text))
        buffer_printf(&command, "%.*s$PWD/", (int)(at - rest), rest);
    buffer_append_text(&command, rest);
    json_object_set_new(portable, "command", json_string(buffer_text(&command)));
    json_object_del(portable, "uses");
    json_object_del(portable, "number");
    return portable;
}
