/* A file's source is the digest of its contents. The daemon remembers it by the file's signature. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fetch_run.h"
#include "file_signature.h"
#include "outgoing.h"
#include "text.h"
#include "user_files.h"

enum { KEY_SIZE = 40 };

struct digesting {
    const char *path;
    struct file_signature file;
    int cause; /* errno, after a failure */
};

/* `lasting` says whether the digest may be remembered under the signature. */
static status_t digest_file(struct digesting *digesting, pc_source *digest, bool *lasting) {
    struct file_signature after;
    int fd = user_file_open(digesting->path);
    bool digested = fd >= 0 && checksum_file(fd, digest->digest) && file_signature_of_open(fd, &after);
    digesting->cause = digested ? 0 : errno;
    status_t status = digested ? ST_OK : fail_errno("cannot read %s", QUOTE_TEXT(digesting->path));
    user_file_close(fd);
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

/* Gives NULL while no daemon has said which user it takes this process for. */
static status_t remembered_digests(pc_cache *cache, pc_dataset **dataset) {
    if ((*dataset = cache->file_digests))
        return ST_OK;
    char name[PC_PRIVATE_NAME_SIZE];
    status_t status = pc_cache_private_name(cache, name);
    if (status != ST_OK)
        return status == ST_INTERRUPTED ? status : ST_OK;
    pc_dataset *made;
    TRY(dataset_new(cache, name, "{}", NULL, &made));
    made->is_internal = true;
    if (atomic_compare_exchange_strong(&cache->file_digests, dataset, made))
        *dataset = made;
    else
        pc_dataset_free(made);
    return ST_OK;
}

static status_t take_digest(const pc_record *record, const pc_dataset *digests, const char *path,
                            pc_source *source) {
    const pc_value *value = pc_record_value(record);
    if (value->kind != PC_BYTES || value->as.bytes.size != sizeof source->digest)
        return fail(ST_CORRUPT, "what is remembered for %s is no digest; run `phonocache flush %s`",
                    QUOTE_TEXT(path), digests->name);
    memcpy(source->digest, value->as.bytes.data, sizeof source->digest);
    return ST_OK;
}

/* ---- Many files in a row ---- */

enum {
    MOST_HELD = 512,
    SMALL_FILE_SIZE = 4 << 20, /* for a larger one, a process had better wait for another that reads it */
    ASK_EVERY = 16,
};

struct held_digest {
    char key[KEY_SIZE];
    pc_source signature, digest;
};

static _Thread_local struct {
    pc_cache *cache;
    pid_t process;
    struct buffer digests;
    size_t misses; /* in a row */
} held;

static status_t store_held(pc_batch *batch) {
    const struct held_digest *each = (const struct held_digest *)held.digests.data;
    for (size_t i = 0; i < held.digests.size / sizeof *each; i++)
        TRY(pc_batch_add(batch, (pc_query){pc_text(each[i].key), &each[i].signature},
                         &(pc_value){.kind = PC_BYTES, .as.bytes = {&each[i].digest, sizeof each->digest}}));
    pc_batch_add_time(batch, 1e-4); /* so that they count as results, which may be evicted */
    return batch_store(batch);
}

/* To remember them only saves time, so a failure is none of the caller's. */
status_t file_sources_store(void) {
    pc_batch batch = {.dataset = held.digests.size ? held.cache->file_digests : NULL};
    status_t status = batch.dataset ? store_held(&batch) : ST_OK;
    buffer_fini(&batch.records);
    buffer_fini(&held.digests);
    return status == ST_INTERRUPTED ? status : ST_OK;
}

void file_sources_hold(pc_cache *cache) {
    buffer_fini(&held.digests);
    held.cache = cache;
    held.process = process_id();
    held.misses = 0;
}

/* A direct read may miss what the daemon has. But once several files were new, most of the next will be. */
static status_t recall(pc_dataset *digests, pc_query query, pc_record **record) {
    *record = fetch_copy(digests, query);
    uint8_t outcome;
    struct fetch fetch = {
        digests, &query, 1, .effort = EFFORT_OPTIONAL, .records = record, .outcomes = &outcome};
    bool asks = !*record && (held.misses < ASK_EVERY || held.misses % ASK_EVERY == 0);
    status_t status = asks ? fetch_run(&fetch) : ST_OK;
    held.misses = *record ? 0 : held.misses + 1;
    return status == ST_INTERRUPTED ? status : ST_OK;
}

static status_t digest_and_hold(struct digesting *digesting, struct held_digest *entry) {
    const struct held_digest *each = (const struct held_digest *)held.digests.data;
    size_t count = held.digests.size / sizeof *each;
    for (size_t i = count; i--;)
        if (memcmp(&each[i].signature, &entry->signature, sizeof entry->signature) == 0) {
            entry->digest = each[i].digest;
            return ST_OK;
        }
    bool lasting;
    TRY(digest_file(digesting, &entry->digest, &lasting));
    buffer_append(&held.digests, entry, lasting ? sizeof *entry : 0);
    return count + 1 >= MOST_HELD ? file_sources_store() : ST_OK;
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
    struct held_digest entry = {.signature = file.digest};
    snprintf(entry.key, sizeof entry.key, "%jx:%jx", (uintmax_t)file.device, (uintmax_t)file.inode);
    pc_query query = {pc_text(entry.key), &file.digest};
    pc_record *record = NULL;
    status_t status = ST_OK;
    if (held.cache != cache || held.process != process_id() || file.size > SMALL_FILE_SIZE)
        status = pc_get_or_compute(digests, query, read_digest, &digesting, &record);
    else if ((status = recall(digests, query, &record)) == ST_OK && !record &&
             (status = digest_and_hold(&digesting, &entry)) == ST_OK)
        *source = entry.digest;
    if (status == ST_OK && record)
        status = take_digest(record, digests, path, source);
    pc_record_free(record);
    errno = digesting.cause;
    return status;
}
