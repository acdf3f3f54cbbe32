#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "text.h"

struct path path_format(const char *format, ...) {
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    if ((size_t)vsnprintf(path.text, sizeof path.text, format, arguments) >= sizeof path.text)
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

status_t path_absolute(const char *path, struct path *absolute) {
    char working[PATH_MAX] = "";
    if (path[0] == '\0')
        return fail(ST_BAD_ARGUMENT, "a path cannot be empty");
    if (path[0] != '/' && !getcwd(working, sizeof working))
        return fail_errno("cannot resolve %s", QUOTE_TEXT(path));
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    *absolute = path_format("%s%s%s", working, working[0] && working[1] ? "/" : "", path);
    size_t length = strlen(absolute->text);
    if (length == 0)
        return fail(ST_BAD_ARGUMENT, "the path %s is too long", QUOTE_TEXT(path));
    while (length > 1 && absolute->text[length - 1] == '/')
        absolute->text[--length] = '\0';
    return ST_OK;
}

struct path path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return path_format(".");
    return path_format("%.*s", slash == path ? 1 : (int)(slash - path), path);
}

const char *path_suffix(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : path + strlen(path);
}

bool path_has_suffix(const char *path, const char *suffix) {
    return strlen(path) >= strlen(suffix) && strcasecmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}

status_t directory_create(const char *path, mode_t mode) {
    struct path partial = path_format("%s", path);
    for (char *slash = partial.text; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial.text, 0777); /* a failure that matters shows below */
        *slash = '/';
    }
    struct stat found;
    if (mkdir(path, mode) == 0)
        return ST_OK;
    if (errno == EEXIST && stat(path, &found) == 0) {
        if (S_ISDIR(found.st_mode))
            return ST_OK;
        errno = ENOTDIR;
    }
    return fail_errno("cannot create the directory %s", QUOTE_TEXT(path));
}

void descriptor_close(int *fd) {
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

DIR *directory_open_stream(int folder, const char *path) {
    int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        descriptor_close(&fd);
    return stream;
}

const char *directory_next_name(DIR *stream) {
    for (const struct dirent *entry; stream && (entry = readdir(stream));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

void directory_close_stream(DIR **stream) {
    if (*stream)
        closedir(*stream);
}

bool file_is_at(int fd, int folder, const char *path) {
    struct stat held;
    struct stat found;
    return fstat(fd, &held) == 0 && fstatat(folder, path, &found, 0) == 0 && file_is_same(&held, &found);
}

status_t file_read(const char *path, size_t limit, struct buffer *contents) {
    return file_read_in(AT_FDCWD, path, limit, contents);
}

status_t file_read_in(int folder, const char *path, size_t limit, struct buffer *contents) {
    SCOPED_FD fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot open %s", QUOTE_TEXT(path));
    for (size_t total = 0;;) {
        uint8_t chunk[16384];
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (size <= 0)
            return size ? fail_errno("cannot read %s", QUOTE_TEXT(path)) : ST_OK;
        buffer_append(contents, chunk, (size_t)size);
        total += (size_t)size;
        if (total > limit)
            return fail(ST_BAD_ARGUMENT, "%s is larger than the limit of %s", QUOTE_TEXT(path),
                        SIZE_TEXT(limit));
        TRY(buffer_status(contents));
    }
}

bool file_write_all(int fd, struct slice bytes) {
    while (bytes.size) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.size));
        if (size < 0)
            return false;
        bytes = slice_after(bytes, (size_t)size);
    }
    return true;
}

bool file_read_at(int fd, void *to, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, (uint8_t *)to + done, size - done, (off_t)(offset + done)));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

struct path program_find(const char *name) {
    char running[PATH_MAX] = "";
    if (readlink("/proc/self/exe", running, sizeof running - 1) > 0) {
        struct path directory = path_parent(running);
        struct path beside = path_format("%s/%s", directory.text, name);
        if (access(beside.text, X_OK) == 0)
            return beside;
    }
#ifdef PHONOCACHE_BINDIR
    struct path installed = path_format(PHONOCACHE_BINDIR "/%s", name);
    if (access(installed.text, X_OK) == 0)
        return installed;
#endif
    return path_format("%s", name);
}
