/* libphonocache: the C client of the phonocache daemon.
 *
 * Errors. A function that can fail returns a pc_status, and leaves a message for pc_last_error().
 * The library never prints, exits or installs a signal handler.
 *
 * Threads and fork. A pc_cache and a pc_dataset may be used by many threads at once, and in a forked
 * child. Every other handle belongs to one thread at a time.
 *
 * Ownership. Arguments are borrowed for the call. What comes back through a pointer to a pointer is the
 * caller's, to be freed with the matching function, which accepts NULL. Free a handle after those that
 * were made from it; records stand alone.
 *
 * Option structs start with their own size, so that later versions can add fields. Zero means the default:
 *
 *     pc_options options = {.size = sizeof options, .directory = "./cache"};
 */
#ifndef PHONOCACHE_H
#define PHONOCACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PC_API __attribute__((visibility("default")))
#define PC_CHECKED PC_API __attribute__((warn_unused_result))

/* ---- Results ---- */

typedef int pc_status;

enum {
    PC_OK = 0,
    PC_MISS = 1,         /* an outcome, not an error: no such record, or one from another source */
    PC_BAD_ARGUMENT = 2, /* a key, name, config or option is unfit */
    PC_BAD_VALUE = 3,    /* the value cannot be stored */
    PC_CORRUPT = 4,      /* a record failed its checksum */
    PC_UNAVAILABLE = 5,  /* no daemon, or no remote, answered in time */
    PC_FULL = 6,         /* the disk, or one of the daemon's limits */
    PC_DENIED = 7,
    PC_AMBIGUOUS = 8, /* the name alone does not say which variant is meant */
    PC_BUSY = 9,
    PC_NO_DATASET = 10,
    PC_PROTOCOL = 11,
    PC_UNSUPPORTED = 12, /* by this version of the daemon */
    PC_IO = 13,
    PC_NO_MEMORY = 14,
    PC_INTERRUPTED = 15, /* by pc_options.interrupted */
    PC_STALE = 16        /* what the record or its build was computed from has changed */
};

/* Why this thread's last call did not give PC_OK. Control characters in it are escaped. */
PC_API const char *pc_last_error(void);
PC_API const char *pc_version(void);

/* ---- Values ---- */

typedef struct pc_bytes {
    const void *data;
    size_t size;
} pc_bytes;

static inline pc_bytes pc_text(const char *text) {
    pc_bytes bytes = {text, strlen(text)};
    return bytes;
}

typedef enum pc_dtype {
    PC_DTYPE_BOOL = 1,
    PC_DTYPE_INT8,
    PC_DTYPE_INT16,
    PC_DTYPE_INT32,
    PC_DTYPE_INT64,
    PC_DTYPE_UINT8,
    PC_DTYPE_UINT16,
    PC_DTYPE_UINT32,
    PC_DTYPE_UINT64,
    PC_DTYPE_FLOAT16,
    PC_DTYPE_BFLOAT16,
    PC_DTYPE_FLOAT32,
    PC_DTYPE_FLOAT64,
    PC_DTYPE_COMPLEX64,
    PC_DTYPE_COMPLEX128
} pc_dtype;

/* Bytes per element, and NumPy's name. 0 and NULL for an unknown type. */
PC_API size_t pc_dtype_size(pc_dtype dtype);
PC_API const char *pc_dtype_name(pc_dtype dtype);

/* What Python makes of an array: a NumPy array, a torch tensor, or a NumPy scalar (0 dimensions). */
typedef enum pc_flavor { PC_FLAVOR_ARRAY, PC_FLAVOR_TENSOR, PC_FLAVOR_SCALAR } pc_flavor;

enum { PC_MAX_DIMENSIONS = 8, PC_MAX_DEPTH = 32 };

typedef struct pc_array {
    uint8_t dtype;  /* a pc_dtype */
    uint8_t flavor; /* a pc_flavor */
    uint8_t ndim;
    const uint64_t *shape;
    const void *data; /* in C order; 16-byte aligned in a record */
} pc_array;

/* The number of elements. */
PC_API size_t pc_array_count(const pc_array *array);

typedef enum pc_kind {
    PC_NULL, /* only inside a list, tuple or dict */
    PC_BOOL,
    PC_INT,
    PC_BIG_INT, /* outside int64: `bytes` in little-endian two's complement */
    PC_FLOAT,
    PC_COMPLEX,
    PC_STRING, /* `bytes` in UTF-8, without a closing NUL */
    PC_BYTES,
    PC_ARRAY,
    PC_LIST,
    PC_TUPLE,
    PC_DICT /* `items` alternate key and value, and `count` counts both; keys are strings or integers */
} pc_kind;

typedef struct pc_value {
    pc_kind kind;
    union {
        int64_t integer; /* PC_BOOL and PC_INT */
        double real[2];  /* PC_FLOAT uses the first; PC_COMPLEX has its imaginary part in the second */
        pc_bytes bytes;
        pc_array array;
        struct {
            const struct pc_value *items;
            size_t count;
        } children;
    } as;
} pc_value;

/* The part of a dict that `field`, a PC_STRING or a PC_INT, is the key of; or the item of a list or tuple at
 * that index. NULL if there is none. A NULL `field` gives the value itself. */
PC_API const pc_value *pc_value_field(const pc_value *value, const pc_value *field);

/* A number or a list of numbers as an array: of float64 if any is a float, and else of int64. False for any
 * other value. The array points into `room`, which has one word more than there are numbers. */
PC_API bool pc_numbers_as_array(const pc_value *value, uint64_t *room, pc_array *array);

/* A digest of what a value was computed from. */
typedef struct pc_source {
    uint8_t digest[16];
} pc_source;

/* The source for a text in UTF-8, or for any other bytes. */
PC_API pc_source pc_source_of(pc_bytes input);
/* The source for several inputs, as Python's `source=` and `phonocache build` make it. They are canonical
 * JSON, in which a file is {"$file":"its source in hex"}. One file alone has its own source. */
PC_CHECKED pc_status pc_source_of_inputs(pc_bytes json, pc_source *source);

/* One record, read and checked. */
typedef struct pc_record pc_record;

/* Lasts until the record is freed. The caller may write to its arrays' data. */
PC_API const pc_value *pc_record_value(const pc_record *record);
PC_API void pc_record_free(pc_record *record);

/* A value as checksummed bytes, to pass it between processes. The caller frees `*bytes` with free(). */
PC_CHECKED pc_status pc_value_pack(const pc_value *value, void **bytes, size_t *size);
PC_CHECKED pc_status pc_value_unpack(pc_bytes bytes, pc_record **record);

/* ---- The cache ---- */

typedef struct pc_cache pc_cache;

typedef struct pc_options {
    size_t size;
    /* At most one of these two. With neither, the default daemon is used: $PHONOCACHE_SOCKET, else the
     * private one in $PHONOCACHE_DIR, else the system service, else a private one in a per-user directory. */
    const char *socket_path;
    const char *directory; /* its private daemon, which is started whenever none runs */
    const char
        *daemon_program; /* default: phonocached beside this program, else as installed, else on $PATH */
    double timeout;      /* seconds that a call waits for a silent or absent daemon; default 30 */
    /* Asked several times a second during a wait. True ends the call with PC_INTERRUPTED. */
    bool (*interrupted)(void *context);
    /* Gets warnings: that values are being computed without the cache, or that a config starts a new variant.
     */
    void (*log)(void *context, const char *message);
    void *context;
    bool no_direct; /* read through the socket only */
    /* The team's shared store: "s3://bucket/prefix", a directory, or "" for none. Default:
     * $PHONOCACHE_REMOTE. Reads then find its records too, and what pc_get_or_compute() computes is published
     * there in the background. */
    const char *remote;
    const char *python_program; /* runs the S3 helper; default: $PHONOCACHE_PYTHON, else python3 */
} pc_options;

/* Does not contact the daemon. `options` may be NULL. */
PC_CHECKED pc_status pc_cache_new(const pc_options *options, pc_cache **cache);
PC_API void pc_cache_free(pc_cache *cache);

/* Absolute paths. The directory is NULL unless the daemon is a private one. */
PC_API const char *pc_cache_socket(const pc_cache *cache);
PC_API const char *pc_cache_directory(const pc_cache *cache);
/* NULL if it has none. */
PC_API const char *pc_cache_remote(const pc_cache *cache);

/* Reaches the daemon now, starting a private one if need be. Unlike other calls, it does not wait for an
 * absent daemon to appear, and waits at most 5 seconds for a silent one. */
PC_CHECKED pc_status pc_cache_ping(pc_cache *cache);

/* The daemon and its datasets, as JSON for the caller to free(). */
PC_CHECKED pc_status pc_cache_status(pc_cache *cache, char **json);

/* Drops every variant of "name", the one variant "name@3fa2", or with NULL all that this user may drop.
 * `dropped`, which may be NULL, gets their number. */
PC_CHECKED pc_status pc_cache_flush(pc_cache *cache, const char *name, size_t *dropped);

/* Stores a setting with the daemon's directory, as in ("max-size", "50G"). A NULL value restores the default.
 * The status lists the settings. */
PC_CHECKED pc_status pc_cache_configure(pc_cache *cache, const char *setting, const char *value);

/* Stops the daemon and waits until it has exited. PC_UNAVAILABLE if none runs. */
PC_CHECKED pc_status pc_cache_stop(pc_cache *cache);

/* The source for a file: the same as for its contents. The digest is remembered, so while the file is
 * unchanged this costs one stat(). If the file cannot be read, errno says why. */
PC_CHECKED pc_status pc_source_of_file(pc_cache *cache, const char *path, pc_source *source);

/* The name of the datasets in which this user's programs remember things, such as files' digests. No listing
 * shows them. Waits as pc_get_or_compute() does. After a failure `name` is the likeliest one. */
enum { PC_PRIVATE_NAME_SIZE = 64 };
PC_CHECKED pc_status pc_cache_private_name(pc_cache *cache, char name[PC_PRIVATE_NAME_SIZE]);

/* Direct hits reach the daemon's counters in batches. This sends the rest, for every dataset of this process,
 * without waiting. Freeing a dataset does so too. */
PC_API void pc_report_hits(void);

/* ---- Datasets ---- */

typedef struct pc_dataset pc_dataset;

typedef struct pc_dataset_options {
    size_t size;
    /* JSON. Spacing and the order of keys do not matter. Without it the handle attaches to the name's one
     * variant, and may store only if that has no config or the name ends in "@" and its fingerprint. */
    const char *config;
    uint64_t vocab_size;  /* refuse integer arrays and lists with an ID outside 0 to this less one */
    double lease_timeout; /* seconds to wait for someone else's computation; default 600 */
    uint64_t draft;       /* from pc_dataset_draft(), to help with a rebuild from another process */
    bool allow_empty;     /* store empty arrays and lists */
    bool allow_nonfinite; /* store NaN and infinity */
    bool shared;          /* if this handle creates the variant, other users may store in it */
    bool read_only; /* refuse to store, as a handle does that found a configured variant by its bare name */
    /* Round the floats in arrays, so that they compress well: none is then off by more than this. It is added
     * to the config as "$tolerance", and a handle whose config has that rounds and compresses by itself. */
    double tolerance;
    bool compress;   /* store arrays in less room, without loss */
    const char *tag; /* of a build: the handle's keys are that build's rows */
    bool unchecked;  /* read records as they are stored, and never give PC_STALE */
    /* In place of `tolerance`, for values that are dicts or tuples: the fields to round, as in
     * "mel=1/64,f0=0.5" or as a JSON object. Other fields stay exact. */
    const char *field_tolerances;
} pc_dataset_options;

/* Does not contact the daemon, and nothing is created before the first write. `options` may be NULL. */
PC_CHECKED pc_status pc_dataset_new(pc_cache *cache, const char *name, const pc_dataset_options *options,
                                    pc_dataset **dataset);
PC_API void pc_dataset_free(pc_dataset *dataset);

/* Makes the handle one for looking only: its reads do not count as use of the variant, by which eviction and
 * `flush --old` choose. Call it before the handle's first read. */
PC_API void pc_dataset_inspect(pc_dataset *dataset);

/* Makes every call on the handle wait no longer for the daemon than pc_get_or_compute() does. Call it before
 * the first. */
PC_API void pc_dataset_hurry(pc_dataset *dataset);

/* Finds the variant of a handle without a config now, instead of at its first use. Waits as pc_cache_ping()
 * does. */
PC_CHECKED pc_status pc_dataset_attach(pc_dataset *dataset);

/* Without any "@3fa2". */
PC_API const char *pc_dataset_name(const pc_dataset *dataset);
/* These two are NULL until the handle is attached, and never change afterwards. The config is canonical JSON,
 * "null" for a variant without one. */
PC_API const char *pc_dataset_fingerprint(const pc_dataset *dataset);
PC_API const char *pc_dataset_config(const pc_dataset *dataset);
PC_API bool pc_dataset_read_only(const pc_dataset *dataset);
/* The largest of any field. 0 if the variant's floats are exact, or the handle is not yet attached. */
PC_API double pc_dataset_tolerance(const pc_dataset *dataset);

PC_CHECKED pc_status pc_dataset_count(pc_dataset *dataset, uint64_t *records);
/* Drops this variant. */
PC_CHECKED pc_status pc_dataset_flush(pc_dataset *dataset);

/* ---- Reading ---- */

/* A key is UTF-8 of 1 to 4,096 bytes. With a source, a record from another source or from none is a miss. */
typedef struct pc_query {
    pc_bytes key;
    const pc_source *source; /* may be NULL */
} pc_query;

/* As pc_value_pack(), with the key and the source. A pack file holds these entries. */
PC_CHECKED pc_status pc_entry_pack(pc_query query, const pc_value *value, void **bytes, size_t *size);

/* PC_MISS if there is no such record. */
PC_CHECKED pc_status pc_get(pc_dataset *dataset, pc_query query, pc_record **record);

/* The record, if it is to be had without any waiting, as small ones in a small dataset are once pc_get() has
 * been used. NULL says nothing about the key. This is for callers that would have to release a lock around
 * pc_get(). */
PC_API pc_record *pc_peek(pc_dataset *dataset, pc_query query);
/* A miss leaves NULL. All records come from one generation. On failure all are NULL. */
PC_CHECKED pc_status pc_get_many(pc_dataset *dataset, const pc_query *queries, size_t count,
                                 pc_record **records);

/* As pc_get_many(), but each record stays as it is stored, compressed or not: as an entry like those of
 * pc_entry_pack(). A miss leaves an empty one. The caller frees each one's data with free(). */
PC_CHECKED pc_status pc_get_entries(pc_dataset *dataset, const pc_query *queries, size_t count,
                                    pc_bytes *entries);

/* Whether each would be found, without reading its arrays. */
PC_CHECKED pc_status pc_contains(pc_dataset *dataset, const pc_query *queries, size_t count, bool *found);

/* As pc_get_many(), but arrays have only their dtype and shape: their data is not read, and is NULL. */
PC_CHECKED pc_status pc_get_shapes(pc_dataset *dataset, const pc_query *queries, size_t count,
                                   pc_record **records);

/* Part of a value that is one array, read from only the blocks that hold it. As in Python, negative numbers
 * count from the end, and the range is clipped to the array. */
PC_CHECKED pc_status pc_get_slice(pc_dataset *dataset, pc_query query, int64_t start, int64_t stop, int axis,
                                  pc_record **record);

/* The same for the array that pc_value_field() finds. */
PC_CHECKED pc_status pc_get_field_slice(pc_dataset *dataset, pc_query query, const pc_value *field,
                                        int64_t start, int64_t stop, int axis, pc_record **record);

/* A number as one element of this dtype, for padding. PC_BAD_VALUE if the dtype cannot hold it. */
PC_CHECKED pc_status pc_pad_element(const pc_value *number, pc_dtype dtype, uint8_t element[16]);
/* Each array's length along `axis`. If one differs from the first in anything else, `*unfit` is its index. */
PC_CHECKED pc_status pc_pad_lengths(const pc_array *arrays, size_t count, int axis, int64_t *lengths,
                                    size_t *unfit);
/* Writes the arrays to `batch` one after another, each padded to `length` along `axis`. `padding` points to
 * one element, or is NULL for zero. `batch` needs room for `count` arrays of that length. */
PC_CHECKED pc_status pc_pad(const pc_array *arrays, size_t count, int axis, size_t length,
                            const void *padding, void *batch);

/* One array or list out of each of several records. */
typedef struct pc_selection pc_selection;

/* Reads the records, and takes pc_value_field() of each. PC_MISS names a key without a record. With
 * `shapes_only` it reads as pc_get_shapes() does. The queries have to outlast the selection. */
PC_CHECKED pc_status pc_selection_new(pc_dataset *dataset, const pc_query *queries, size_t count,
                                      const pc_value *field, bool shapes_only, pc_selection **selection);
PC_API const pc_value *pc_selection_value(const pc_selection *selection, size_t index);
/* As pc_pad_lengths(), but a failure names the key. `*arrays`, which last as long as the selection, are for
 * pc_pad(); or NULL after `shapes_only`. */
PC_CHECKED pc_status pc_selection_measure(pc_selection *selection, int axis, int64_t *lengths,
                                          const pc_array **arrays);
PC_API void pc_selection_free(pc_selection *selection);

/* Lists keys, in byte order as far as their first 400 bytes go. Keys written meanwhile may or may not appear.
 */
typedef struct pc_keys pc_keys;

PC_CHECKED pc_status pc_keys_new(pc_dataset *dataset, pc_keys **keys);
/* PC_MISS at the end. The key lasts until the next call. */
PC_CHECKED pc_status pc_keys_next(pc_keys *keys, pc_bytes *key);
PC_API void pc_keys_free(pc_keys *keys);

/* All records as they were at one moment, in the order of pc_keys_next(). The daemon copies them to a
 * temporary file beside its data, so this takes as long as that does and needs as much room. Writes go on
 * meanwhile. */
typedef struct pc_snapshot pc_snapshot;
PC_CHECKED pc_status pc_snapshot_new(pc_dataset *dataset, pc_snapshot **snapshot);
PC_API uint64_t pc_snapshot_count(const pc_snapshot *snapshot);
/* PC_MISS at the end. The key, the source and the value last until the next call. */
PC_CHECKED pc_status pc_snapshot_next(pc_snapshot *snapshot, pc_query *query, const pc_value **value);
/* The same, as for pc_get_entries(). The entry lasts until the next call. */
PC_CHECKED pc_status pc_snapshot_next_entry(pc_snapshot *snapshot, pc_bytes *entry);
/* Whether some of its entries may be compressed. */
PC_API bool pc_snapshot_has_compressed(const pc_snapshot *snapshot);
PC_API void pc_snapshot_rewind(pc_snapshot *snapshot);
PC_API void pc_snapshot_free(pc_snapshot *snapshot);

/* Has the daemon check every byte of every record, and calls `bad` with the key of each that fails. `checked`
 * gets their total number. Where the file itself is damaged, the daemon salvages it first. */
PC_CHECKED pc_status pc_verify(pc_dataset *dataset, void (*bad)(void *context, pc_bytes key), void *context,
                               uint64_t *checked);

/* ---- Padded batches, read ahead by threads ---- */

/* Keys in the order in which they were added. Each takes its own bytes and 8 more. */
typedef struct pc_key_list pc_key_list;

PC_CHECKED pc_status pc_key_list_new(pc_key_list **list);
PC_CHECKED pc_status pc_key_list_add(pc_key_list *list, pc_bytes key);
/* Adds all of the dataset's keys, in the order of pc_keys_next(). */
PC_CHECKED pc_status pc_key_list_add_all(pc_key_list *list, pc_dataset *dataset);
PC_API size_t pc_key_list_count(const pc_key_list *list);
/* The key lasts until another is added. */
PC_API pc_bytes pc_key_list_at(const pc_key_list *list, size_t index);
/* Equal for equal lists. */
PC_API pc_source pc_key_list_digest(const pc_key_list *list);
PC_API void pc_key_list_free(pc_key_list *list);

/* As an axis: the one along which the arrays differ, or if they do not, their longest. */
enum { PC_AXIS_VARYING = -100 };

/* What to take from each record of a dataset. Arrays and lists of numbers are padded, numbers are stacked,
 * and any other values are listed. */
typedef struct pc_field {
    pc_dataset *dataset;  /* fields with the same handle share one read of each record */
    const pc_value *name; /* as for pc_value_field(); may be NULL */
    int axis;
    bool is_listed;   /* list the values, whatever they are */
    uint8_t dtype;    /* 0, or the pc_dtype that every array has to have. PC_DTYPE_FLOAT64 converts plain
                         integers. */
    pc_value padding; /* a number; zero if its kind is PC_NULL */
    /* May be NULL. If some record of a batch cannot be read, this is asked for all of them, as
     * pc_get_or_compute_many() would give them. It runs inside pc_reader_next(), on the caller's thread. */
    pc_status (*fallback)(void *context, const pc_query *queries, size_t count, pc_record **records);
    void *context;
} pc_field;

/* Finds each key's length without reading any array's data; -1 for a key without a record, and 0 for a value
 * without an axis. PC_BAD_VALUE names a key that could not share a batch with the others. If there is a
 * record, it settles the field's `axis`, `dtype` and `is_listed`, so that all batches are alike. */
PC_CHECKED pc_status pc_field_survey(pc_field *field, const pc_key_list *keys, int32_t *lengths);

/* One field of one batch. It stands alone, and its memory serves a later batch once it is freed, by any
 * thread. */
typedef struct pc_column {
    pc_array
        array; /* the batch, whose first axis is the keys' unless it is packed; the caller may write to it */
    const int64_t *lengths; /* before padding; NULL for stacked numbers */
    pc_record *values;      /* instead of those two: a PC_LIST. Set it to NULL to take it over. */
    size_t length;          /* along the padded or packed axis */
    /* Each of these is NULL unless the field's pc_shaping asks for it. */
    const int64_t *crop_starts; /* one for each key, in the units of the crop */
    const uint8_t *mask; /* 1 where there is data: `length` bytes for each key, or if it is packed for all */
    const int32_t *offsets;   /* packed: where each key's steps begin, and the last one's end */
    const int64_t *positions; /* packed: each step's place within its key's; 0 for padding */
} pc_column;

PC_API void pc_column_free(pc_column *column);

typedef struct pc_reader pc_reader;

/* The keys, and all that the fields point to, have to outlast the reader. With no threads, pc_reader_next()
 * does the work. In a forked child a reader can only be freed. */
PC_CHECKED pc_status pc_reader_new(const pc_field *fields, size_t field_count, const pc_key_list *keys,
                                   size_t threads, pc_reader **reader);

/* What becomes of one field's values on their way into a batch. Zeros leave them as they are. */
typedef struct pc_shaping {
    uint8_t dtype; /* a pc_dtype to cast to, before padding; a value that it cannot hold is PC_BAD_VALUE */
    bool has_mask;
    bool is_packed;       /* arrays are joined along their axis */
    uint64_t hop;         /* the units of the crop that one step lasts */
    uint64_t length;      /* to pad to; more is PC_BAD_VALUE */
    uint64_t multiple_of; /* or else what the length is rounded up to */
} pc_shaping;

typedef struct pc_reader_options {
    size_t size;
    size_t threads;
    /* There are so many times `field_count` fields, one corpus after another. Those at the same place share a
     * column, and so need the same axis, dtype and padding. */
    size_t corpus_count;
    const pc_shaping *shapings; /* NULL, or `field_count` of them */
    /* Each field with a hop gets crop / hop steps, all from one start, which is a multiple of every hop. Only
     * the blocks that hold them are read. */
    uint64_t crop;
} pc_reader_options;

/* As pc_reader_new(), for pc_reader_queue(). */
PC_CHECKED pc_status pc_reader_open(const pc_field *fields, size_t field_count,
                                    const pc_reader_options *options, pc_reader **reader);

/* Memory of the caller's, such as pinned pages, aligned to 16 bytes. */
typedef struct pc_room {
    void *data;
    size_t size;
} pc_room;

/* Queues the batch of the keys at these indices. Threads make a few batches ahead, and a cold disk is told of
 * all that are queued. `rooms` is NULL or has one for each field, which holds its array if that fits. */
PC_CHECKED pc_status pc_reader_submit(pc_reader *reader, const int64_t *indices, size_t count,
                                      const pc_room *rooms);

typedef struct pc_request {
    size_t size;
    size_t count;
    const pc_bytes *keys;
    /* May be NULL. For each field NULL, or `count` keys that it reads in place of `keys`. */
    const pc_bytes *const *other_keys;
    const uint32_t *corpora; /* each row's; NULL for the first */
    const pc_room *rooms;
    uint64_t seed; /* the crops' starts are a function of it and the row; with 0 they are 0 */
} pc_request;

/* As pc_reader_submit(). The keys are copied. */
PC_CHECKED pc_status pc_reader_queue(pc_reader *reader, const pc_request *request);
/* Waits for the oldest batch, and gives a column for each field. Each dataset's records in it are of one
 * generation. A failure names the key, and drops that batch alone; after PC_INTERRUPTED in the wait it stays
 * queued. */
PC_CHECKED pc_status pc_reader_next(pc_reader *reader, pc_column **columns);
/* Drops what is queued, and waits for the threads. */
PC_API void pc_reader_free(pc_reader *reader);

/* ---- Writing. PC_OK means that the change is synced to disk, and that no later read misses it. ---- */

PC_CHECKED pc_status pc_put(pc_dataset *dataset, pc_query query, const pc_value *value);

/* `found`, which may be NULL, says for each key whether it had a record. */
PC_CHECKED pc_status pc_delete(pc_dataset *dataset, const pc_bytes *keys, size_t count, bool *found);

/* Many records for the price of one sync. Each is stored whole or not at all. */
typedef struct pc_batch pc_batch;

PC_CHECKED pc_status pc_batch_new(pc_dataset *dataset, pc_batch **batch);
/* Copies the value. A refused one leaves the batch as it was. */
PC_CHECKED pc_status pc_batch_add(pc_batch *batch, pc_query query, const pc_value *value);
/* The same, from the bytes of pc_entry_pack() or pc_get_entries(). What is compressed stays so. */
PC_CHECKED pc_status pc_batch_add_entry(pc_batch *batch, pc_bytes entry);
/* Notes what the values took to compute, from which `status` works out the time saved. It also tells
 * the daemon that they can be computed again, so that they may be evicted, and keep to min-free. */
PC_API void pc_batch_add_time(pc_batch *batch, double seconds);
/* Whether adding more before a commit would only use more memory. */
PC_API bool pc_batch_full(const pc_batch *batch);
/* Stores what was added and empties the batch. After a failure it holds what may not be stored. */
PC_CHECKED pc_status pc_batch_commit(pc_batch *batch);
PC_API void pc_batch_free(pc_batch *batch);

/* Compresses the records that are stored, without loss, while others go on reading and writing, and then has
 * the daemon shrink its file. `progress`, which may be NULL, gets the number of records seen so far.
 * `compressed` gets how many have changed. */
PC_CHECKED pc_status pc_dataset_compress(pc_dataset *dataset,
                                         void (*progress)(void *context, uint64_t records), void *context,
                                         uint64_t *compressed);

/* ---- Replacing a dataset under its readers ---- */

/* Gives a handle on a draft: an empty generation that no reader sees. PC_BUSY if another rebuild of this
 * variant runs. If the handle is freed, or its process dies, before the rebuild ends, the draft is dropped;
 * unless `resume` is a text, for then a later rebuild with the same text gets the draft as it was left. */
PC_CHECKED pc_status pc_rebuild_begin(pc_dataset *dataset, const char *resume, pc_dataset **draft);
/* Swaps the draft in. Readers see all old values, then all new ones. `note` is as for pc_dataset_annotate(),
 * or NULL. */
PC_CHECKED pc_status pc_rebuild_commit(pc_dataset *draft, const char *note);
/* The same for a first load, which must replace nothing: PC_BUSY, and the draft is dropped, if there are
 * records. */
PC_CHECKED pc_status pc_rebuild_commit_if_empty(pc_dataset *draft);
PC_CHECKED pc_status pc_rebuild_discard(pc_dataset *draft);
/* 0 unless the handle is on a draft. */
PC_API uint64_t pc_dataset_draft(const pc_dataset *dataset);

/* Stores a JSON object that says how the records were made. `status` shows it as "build", with its author's
 * "uid". PC_NO_DATASET while there are no records. */
PC_CHECKED pc_status pc_dataset_annotate(pc_dataset *dataset, const char *note);

/* ---- Computing each value once ---- */

typedef struct pc_results pc_results;

/* Calls pc_results_set() for each of `indices`, which point into the queries. It may use the library, this
 * very dataset included. Any result but PC_OK ends the call with that status, and frees the keys for others.
 */
typedef pc_status (*pc_compute)(void *context, const size_t *indices, size_t count, pc_results *results);

enum { PC_RESULT_NO_STORE = 1 }; /* for the caller alone, as when its input changed meanwhile */

/* Copies the value. */
PC_CHECKED pc_status pc_results_set(pc_results *results, size_t index, const pc_value *value, unsigned flags);

/* Of all callers on the machine that miss a key, one computes it and the others get its result. The daemon
 * has the results when this returns, though it may not have synced them.
 *
 * Trouble in the cache is logged once and is no failure: the values are then computed here. These fail only
 * for an unfit key or value, an interruption, or when `compute` does, and then leave no records. */
PC_CHECKED pc_status pc_get_or_compute(pc_dataset *dataset, pc_query query, pc_compute compute, void *context,
                                       pc_record **record);
PC_CHECKED pc_status pc_get_or_compute_many(pc_dataset *dataset, const pc_query *queries, size_t count,
                                            pc_compute compute, void *context, pc_record **records);

#ifdef __cplusplus
}
#endif

#endif
