#include "zip.h"

#define ZLIB_CONST
#include <sys/stat.h>
#include <zlib.h>

#include "bounds.h"
#include "text.h"

/* Of the file, and of its unpacked members together. */
#define MAX_SIZE (16 * MIB)

/* The fixed parts of the records. */
enum {
    HEADER_SIZE = 30,
    DESCRIPTOR_SIZE = 16,
    ENTRY_SIZE = 46,
    END_64_SIZE = 56,
    LOCATOR_SIZE = 20,
    END_SIZE = 22
};
enum { FLAG_DESCRIPTOR = 8, FLAG_UTF8 = 0x800, METHOD_STORED = 0, METHOD_DEFLATED = 8 };

struct member {
    struct slice name, packed;
    uint64_t flags, method, crc, size;
};

static bool take_record(struct slice *rest, const char *magic, size_t size, const uint8_t **record) {
    struct slice taken;
    *record = rest->data;
    return take_bytes(rest, size, &taken) && slice_starts_with(taken, slice_of_text(magic));
}

/* torch adds the end record of a large archive to each one. Then the two have to agree. */
static bool find_parts(struct slice file, struct slice *members, struct slice *directory) {
    const uint8_t *end;
    const uint8_t *other;
    struct slice rest;
    if (file.size < END_SIZE || !take_bytes(&file, file.size - END_SIZE, &rest) ||
        !take_record(&file, "PK\5\6", END_SIZE, &end) || !take_bytes(&rest, load_le(end + 16, 4), members) ||
        !take_bytes(&rest, load_le(end + 12, 4), directory))
        return false;
    return !rest.size ||
           (take_record(&rest, "PK\6\6", END_64_SIZE, &other) && load_le(other + 40, 8) == directory->size &&
            load_le(other + 48, 8) == members->size && take_record(&rest, "PK\6\7", LOCATOR_SIZE, &other) &&
            !rest.size);
}

/* The members have to lie in the directory's order, with nothing between them. */
static bool take_member(const uint8_t *start, struct slice *directory, struct slice *members,
                        struct member *member) {
    const uint8_t *entry;
    const uint8_t *header;
    struct slice name;
    struct slice extra;
    if (!take_record(directory, "PK\1\2", ENTRY_SIZE, &entry) ||
        !take_record(members, "PK\3\4", HEADER_SIZE, &header))
        return false;
    *member = (struct member){.flags = load_le(entry + 8, 2),
                              .method = load_le(entry + 10, 2),
                              .crc = load_le(entry + 16, 4),
                              .size = load_le(entry + 24, 4)};
    return load_le(entry + 42, 4) == (size_t)(header - start) &&
           take_bytes(directory, load_le(entry + 28, 2), &member->name) &&
           take_bytes(directory, load_le(entry + 30, 2) + load_le(entry + 32, 2), &extra) &&
           take_bytes(members, load_le(header + 26, 2), &name) && slice_equal(name, member->name) &&
           take_bytes(members, load_le(header + 28, 2), &extra) &&
           take_bytes(members, load_le(entry + 20, 4), &member->packed) &&
           (!(member->flags & FLAG_DESCRIPTOR) || take_record(members, "PK\7\10", DESCRIPTOR_SIZE, &header));
}

/* Zip readers differ on names that are not ASCII, unless those are marked as UTF-8. */
static bool is_new_name(const struct zip *zip, const struct member *member) {
    for (size_t i = 0; i < member->name.size; i++)
        if (!member->name.data[i] || (member->name.data[i] > 0x7f && !(member->flags & FLAG_UTF8)))
            return false;
    for (size_t i = 0; i < zip->count; i++)
        if (slice_equal(zip->names[i], member->name))
            return false;
    return utf8_valid(member->name);
}

static bool inflate_whole(struct slice packed, uint8_t *to, size_t size) {
    z_stream stream = {.next_in = packed.data, .avail_in = (uInt)packed.size, .avail_out = (uInt)size};
    stream.next_out = to;
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return false;
    bool is_whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_in && !stream.avail_out;
    inflateEnd(&stream);
    return is_whole;
}

static bool unpack(const struct member *member, struct buffer *bytes) {
    bytes->size = 0;
    uint8_t *to = member->size ? buffer_extend(bytes, member->size) : NULL;
    if (!to || (member->flags & ~(uint64_t)(FLAG_UTF8 | FLAG_DESCRIPTOR)))
        return false;
    if (member->method == METHOD_STORED && member->packed.size == member->size)
        slice_copy(to, member->packed);
    else if (member->method != METHOD_DEFLATED || !inflate_whole(member->packed, to, member->size))
        return false;
    return crc32(0, to, (uInt)member->size) == member->crc;
}

static bool parse(struct zip *zip) {
    struct slice members;
    struct slice directory;
    if (!find_parts(buffer_slice(&zip->file), &members, &directory))
        return false;
    for (size_t size = 0; directory.size;) {
        struct member member;
        if (zip->count == ZIP_MAX_MEMBERS || !take_member(zip->file.data, &directory, &members, &member))
            return false;
        size += member.size;
        if (size > MAX_SIZE || !is_new_name(zip, &member) ||
            !unpack(&member, &zip->members[zip->count].storage))
            return false;
        zip->names[zip->count++] = member.name;
    }
    return zip->count && !members.size;
}

bool zip_read(struct zip *zip, const char *path) {
    FILE *file;
    if (stream_open(path, &file) != ST_OK)
        return false;
    struct stat found;
    zip->count = zip->file.size = 0;
    bool is_read = fstat(fileno(file), &found) == 0 && (size_t)found.st_size <= MAX_SIZE &&
                   stream_append(file, &zip->file, (size_t)found.st_size) == ST_OK;
    fclose(file);
    return is_read && parse(zip);
}

void zip_fini(struct zip *zip) {
    for (size_t i = 0; i < ZIP_MAX_MEMBERS; i++)
        held_array_fini(&zip->members[i]);
    buffer_fini(&zip->file);
}
