/* The inputs that lie outside the cache: files, folders, links, variables and programs. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "checksum.h"
#include "following.h"
#include "text.h"

enum { ABSENT = 0, IS_FOLDER = 1, IS_SPECIAL = 2 };

status_t input_locate(const struct origin *origin, struct slice name, struct path *path) {
    bool is_in_project = name.size && name.data[0] == '\0';
    const char *base = is_in_project                      ? origin->project
                       : name.size && name.data[0] == '/' ? ""
                                                          : origin->directory;
    name = slice_after(name, is_in_project);
    if (strlen(base) + name.size >= sizeof path->text)
        return ST_MISS;
    *slice_copy((uint8_t *)stpcpy(path->text, base), name) = '\0';
    return ST_OK;
}

/* After a failure. A file that is there but cannot be read, as without a free descriptor, may have changed.
 */
static bool is_gone(const char *path, mode_t type) {
    struct stat found;
    return stat(path, &found) == 0 ? (found.st_mode & S_IFMT) != type
                                   : errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
                                         errno == ENAMETOOLONG || errno == EACCES;
}

static status_t digest_file(const struct origin *origin, const char *path, uint64_t *digest) {
    pc_source source;
    status_t status = pc_source_of_file(origin->cache, path, &source);
    if (status != ST_OK)
        return status == ST_INTERRUPTED ? status : is_gone(path, S_IFREG) ? ST_MISS : ST_IO;
    *digest = load_le(source.digest, sizeof *digest);
    return ST_OK;
}

static status_t digest_asked(const struct origin *origin, const char *path, uint64_t *digest) {
    status_t status = digest_file(origin, path, digest);
    struct stat found;
    if (status == ST_MISS)
        *digest = stat(path, &found) != 0 && lstat(path, &found) != 0 ? ABSENT
                  : S_ISDIR(found.st_mode)                            ? IS_FOLDER
                                                                      : IS_SPECIAL;
    return status == ST_MISS ? ST_OK : status;
}

/* A sum needs no order. */
static status_t digest_folder(const struct origin *origin, const char *path, bool with_contents,
                              uint64_t *digest) {
    DIR *folder = opendir(path);
    if (!folder)
        return is_gone(path, S_IFDIR) ? ST_MISS : ST_IO;
    status_t status = ST_OK;
    for (const struct dirent *entry; status == ST_OK && (entry = readdir(folder));) {
        uint64_t contents = 0;
        if (with_contents)
            status = digest_asked(origin, PATH("%s/%s", path, entry->d_name), &contents);
        *digest += checksum_64(slice_of_text(entry->d_name), contents);
    }
    closedir(folder);
    return status;
}

static status_t digest_link(const struct origin *origin, const char *path, uint64_t *digest) {
    char text[PATH_MAX];
    ssize_t size = readlink(path, text, sizeof text);
    if (size < 0)
        return ST_MISS;
    struct slice target = slice_of(text, (size_t)size);
    bool is_in_project = slice_starts_with(target, slice_of_text(origin->project));
    *digest = checksum_64(slice_after(target, is_in_project ? strlen(origin->project) : 0), is_in_project);
    return ST_OK;
}

static const char *variable(const struct origin *origin, const char *name) {
    return origin->environment ? json_string_value(json_object_get(origin->environment, name)) : getenv(name);
}

static status_t digest_program(const struct origin *origin, const char *name, uint64_t *digest) {
    for (const char *at = variable(origin, "PATH"); at && *at; at += *at == ':') {
        int size = (int)strcspn(at, ":");
        struct path path;
        TRY(input_locate(origin, slice_of_text(PATH("%.*s%s%s", size, at, size ? "/" : "", name)), &path));
        at += size;
        status_t status = access(path.text, X_OK) == 0 ? digest_file(origin, path.text, digest) : ST_MISS;
        if (status != ST_MISS)
            return status;
    }
    return ST_MISS;
}

status_t input_digest(const struct origin *origin, unsigned kind, struct slice name, uint64_t *digest) {
    *digest = ABSENT;
    if (kind == TRACE_VARIABLE || kind == TRACE_PROGRAM) {
        struct formatted word = text_format("%.*s", (int)name.size, (const char *)name.data);
        if (kind == TRACE_PROGRAM)
            return digest_program(origin, word.text, digest);
        const char *value = variable(origin, word.text);
        *digest = value ? checksum_64(slice_of_text(value), 0) : ABSENT;
        return ST_OK;
    }
    struct path path;
    TRY(input_locate(origin, name, &path));
    switch (kind) {
    case TRACE_FILE:
        return digest_file(origin, path.text, digest);
    case TRACE_ASKED:
        return digest_asked(origin, path.text, digest);
    case TRACE_FOLDER:
        /* A NUL at the end of its name makes the contents of its files count too. */
        return digest_folder(origin, path.text, name.size > 1 && name.data[name.size - 1] == '\0', digest);
    case TRACE_LINK:
        return digest_link(origin, path.text, digest);
    default:
        return fail(ST_UNSUPPORTED, "an input of the kind %u cannot be checked", kind);
    }
}
