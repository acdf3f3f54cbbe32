/* A file's source is the digest of its contents. The daemon remembers it by the file's stat signature. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clock.h"
#include "dataset.h"
#include "files.h"
#include "text.h"

struct digesting {
    const char *path;
    pc_source signature;
    int cause; /* errno, after a failure */
};

/* The change time is in it because tools such as `cp -p` and rsync set the modification time back. */
static pc_source signature_of(const struct stat *file) {
    const int64_t fields[] = {(int64_t)file->st_dev, (int64_t)file->st_ino, file->st_size,
                              file->st_mtim.tv_sec,  file->st_mtim.tv_nsec, file->st_ctim.tv_sec,
                              file->st_ctim.tv_nsec};
    return pc_source_of((pc_bytes){fields, sizeof fields});
}

/* Timestamps move in ticks, so a second write within the tick of the first leaves the signature as it is. */
static bool has_settled(const struct stat *file) {
    int64_t tick_ns = file->st_ctim.tv_nsec ? 20000000 : 2000000000;
    return (int64_t)clock_ns(CLOCK_REALTIME) - (file->st_ctim.tv_sec * 1000000000 + file->st_ctim.tv_nsec) >
           tick_ns;
}

static pc_status read_digest(void *context, const size_t *indices, size_t count, pc_results *results) {
    (void)count;
    struct digesting *digesting = context;
    pc_source digest;
    struct stat before;
    struct stat after;
    int fd = open(digesting->path, O_RDONLY | O_CLOEXEC);
    bool settled = fd >= 0 && fstat(fd, &before) == 0 && has_settled(&before);
    bool digested = fd >= 0 && checksum_file(fd, digest.digest) && fstat(fd, &after) == 0;
    digesting->cause = digested ? 0 : errno;
    status_t status = digested ? ST_OK : fail_errno("cannot read %s", QUOTE_TEXT(digesting->path));
    if (fd >= 0)
        close(fd);
    if (!digested)
        return status;
    pc_source signature = signature_of(&after);
    bool unchanged = memcmp(&signature, &digesting->signature, sizeof signature) == 0;
    return pc_results_set(results, indices[0],
                          &(pc_value){.kind = PC_BYTES, .as.bytes = {digest.digest, sizeof digest.digest}},
                          settled && unchanged ? 0 : PC_RESULT_NO_STORE);
}

static status_t remembered_digests(pc_cache *cache, pc_dataset **dataset) {
    if ((*dataset = cache->file_digests))
        return ST_OK;
    pc_dataset *made;
    TRY(pc_dataset_new(cache, PATH(FILE_DIGESTS_NAME "%u", geteuid()),
                       &(pc_dataset_options){.size = sizeof(pc_dataset_options), .config = "{}"}, &made));
    made->is_internal = true;
    if (atomic_compare_exchange_strong(&cache->file_digests, dataset, made))
        *dataset = made;
    else
        pc_dataset_free(made);
    return ST_OK;
}

pc_status pc_source_of_file(pc_cache *cache, const char *path, pc_source *source) {
    struct stat file;
    if (stat(path, &file) != 0)
        return fail_errno("cannot read %s", QUOTE_TEXT(path));
    if (!S_ISREG(file.st_mode)) {
        errno = S_ISDIR(file.st_mode) ? EISDIR : EINVAL;
        return fail(ST_IO, "%s is no regular file, so it cannot count by its contents", QUOTE_TEXT(path));
    }
    pc_dataset *digests;
    TRY(remembered_digests(cache, &digests));
    char key[40];
    snprintf(key, sizeof key, "%jx:%jx", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    struct digesting digesting = {.path = path, .signature = signature_of(&file)};
    pc_record *record;
    status_t status = pc_get_or_compute(digests, (pc_query){pc_text(key), &digesting.signature}, read_digest,
                                        &digesting, &record);
    if (status == ST_OK) {
        const pc_value *value = pc_record_value(record);
        if (value->kind == PC_BYTES && value->as.bytes.size == sizeof source->digest)
            memcpy(source->digest, value->as.bytes.data, sizeof source->digest);
        else
            status = fail(ST_CORRUPT, "what is remembered for %s is no digest; run `phonocache flush %s`",
                          QUOTE_TEXT(path), digests->name);
    }
    pc_record_free(record);
    errno = digesting.cause;
    return status;
}
