/* A file's source is the digest of its contents. The daemon remembers it by the file's signature. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataset.h"
#include "file_signature.h"
#include "record.h"
#include "text.h"

struct digesting {
    const char *path;
    struct file_signature file;
    int cause; /* errno, after a failure */
};

/* `lasting` says whether the digest may be remembered under the signature. */
static status_t digest_file(struct digesting *digesting, pc_source *digest, bool *lasting) {
    struct file_signature after;
    int fd = open(digesting->path, O_RDONLY | O_CLOEXEC);
    bool digested = fd >= 0 && checksum_file(fd, digest->digest) && file_signature_of_open(fd, &after);
    digesting->cause = digested ? 0 : errno;
    status_t status = digested ? ST_OK : fail_errno("cannot read %s", QUOTE_TEXT(digesting->path));
    if (fd >= 0)
        close(fd);
    *lasting = digested && digesting->file.settled &&
               memcmp(&after.digest, &digesting->file.digest, sizeof after.digest) == 0;
    errno = digesting->cause;
    return status;
}

static pc_status read_digest(void *context, const size_t *indices, size_t count, pc_results *results) {
    (void)count;
    pc_source digest;
    bool lasting;
    TRY(digest_file(context, &digest, &lasting));
    return pc_results_set(results, indices[0],
                          &(pc_value){.kind = PC_BYTES, .as.bytes = {digest.digest, sizeof digest.digest}},
                          lasting ? 0 : PC_RESULT_NO_STORE);
}

pc_status pc_cache_private_name(pc_cache *cache, char name[PC_PRIVATE_NAME_SIZE]) {
    struct call hello = {.request = {.op = OP_HELLO, .version = PROTOCOL_VERSION}, .effort = EFFORT_OPTIONAL};
    status_t status = cache->max_value_size ? ST_OK : cache_call(cache, &hello);
    answer_fini(&hello.answer);
    snprintf(name, PC_PRIVATE_NAME_SIZE, FILE_DIGESTS_NAME "%u",
             status == ST_OK ? cache->own_uid : geteuid());
    return status;
}

/* Gives NULL while no daemon has said which user it takes this process for. */
static status_t remembered_digests(pc_cache *cache, pc_dataset **dataset) {
    if ((*dataset = cache->file_digests))
        return ST_OK;
    char name[PC_PRIVATE_NAME_SIZE];
    status_t status = pc_cache_private_name(cache, name);
    if (status != ST_OK)
        return status == ST_INTERRUPTED ? status : ST_OK;
    pc_dataset *made;
    TRY(pc_dataset_new(cache, name, &(pc_dataset_options){.size = sizeof(pc_dataset_options), .config = "{}"},
                       &made));
    made->is_internal = true;
    if (atomic_compare_exchange_strong(&cache->file_digests, dataset, made))
        *dataset = made;
    else
        pc_dataset_free(made);
    return ST_OK;
}

pc_status pc_source_of_file(pc_cache *cache, const char *path, pc_source *source) {
    struct file_signature file;
    if (!file_signature_of_path(path, &file))
        return fail_errno("cannot read %s", QUOTE_TEXT(path));
    if (!S_ISREG(file.mode)) {
        errno = S_ISDIR(file.mode) ? EISDIR : EINVAL;
        return fail(ST_IO, "%s is no regular file, so it cannot count by its contents", QUOTE_TEXT(path));
    }
    struct digesting digesting = {.path = path, .file = file};
    pc_dataset *digests = NULL;
    if (file.binding)
        TRY(remembered_digests(cache, &digests));
    if (!digests)
        return digest_file(&digesting, source, &(bool){false});
    char key[40];
    snprintf(key, sizeof key, "%jx:%jx", (uintmax_t)file.device, (uintmax_t)file.inode);
    pc_record *record;
    status_t status =
        pc_get_or_compute(digests, (pc_query){pc_text(key), &file.digest}, read_digest, &digesting, &record);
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
