/* Paths and whole-file I/O, for the daemon and its clients alike. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#include "bytes.h"

struct path {
    char text[PATH_MAX];
};

/* A path that does not fit comes back empty, so that using it fails. */
struct path path_format(const char *format, ...) PRINTF_LIKE(1, 2);
#define PATH(...) (path_format(__VA_ARGS__).text)

/* Puts the working directory before a relative path. The file need not exist. */
MUST_CHECK status_t path_absolute(const char *path, struct path *absolute);
struct path path_parent(const char *path);
/* From the last dot of the last name on, or the empty end of the path. */
const char *path_suffix(const char *path);
/* In either case. */
bool path_has_suffix(const char *path, const char *suffix);

/* Creates the directory with `mode`, and any missing parents as mkdir -p does. */
MUST_CHECK status_t directory_create(const char *path, mode_t mode);

/* Closes `*fd` unless it is negative, and sets it to -1. Leaves errno as it is. */
void descriptor_close(int *fd);
/* Declares a descriptor that is closed when its scope ends. */
#define SCOPED_FD SCOPED(descriptor_close) int

/* As opendir(), for a path that starts at the open directory `folder`. */
DIR *directory_open_stream(int folder, const char *path);
/* The next name other than "." and "..". NULL at the end, or if `stream` is NULL. */
const char *directory_next_name(DIR *stream);
void directory_close_stream(DIR **stream);
#define SCOPED_DIR SCOPED(directory_close_stream) DIR

/* Appends a file's contents, refusing more than `limit` bytes. */
MUST_CHECK status_t file_read(const char *path, size_t limit, struct buffer *contents);
/* The same, for a path that starts at the open directory `folder`. */
MUST_CHECK status_t file_read_in(int folder, const char *path, size_t limit, struct buffer *contents);

static inline bool file_is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
/* Whether `path`, from `folder` on, leads to the open file `fd`. */
bool file_is_at(int fd, int folder, const char *path);

/* As write(2) and pread(2), but whole or not at all. False with errno set; ENODATA for a file cut short. */
bool file_write_all(int fd, struct slice bytes);
bool file_read_at(int fd, void *to, size_t size, uint64_t offset);

/* One of this project's programs: beside the running one, else where it is installed, else its bare name. */
struct path program_find(const char *name);
