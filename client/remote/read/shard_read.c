#include "shard_read.h"

#include <stdatomic.h>
#include <unistd.h>

#include "mirror.h"

enum { RANGES_BEFORE_WHOLE = 3, FIRST_READ = 512 };

/* A request costs as much as this many bytes. */
#define SMALL_SHARD (256 * KIB)

static status_t fail_damaged(const struct remote *remote, struct object shard) {
    return fail(ST_CORRUPT, "its object %s is damaged", remote_object_name(remote, shard).text);
}

static bool opens(const struct remote *remote, const struct found *found, const uint8_t *bytes,
                  struct record *record) {
    return record_open(slice_of(bytes, found->at.size), remote->identity.seed, record) &&
           record->checksum == found->at.checksum;
}

static bool read_from(const struct remote *remote, const struct found *found, int fd, uint8_t *to,
                      struct record *record) {
    return fd >= 0 && file_read_at(fd, to, found->at.size, found->at.offset) &&
           opens(remote, found, to, record);
}

bool shard_read_copy(const struct remote *remote, const struct found *found, uint8_t *to,
                     struct record *record) {
    SCOPED_FD fd = mirror_open(remote, found->shard.object, FETCHED_SHARD);
    return read_from(remote, found, fd, to, record);
}

/* The count starts again, so a shard that has no room is not tried at every read. */
static bool is_worth_fetching(const struct remote *remote, struct object shard) {
    _Atomic uint32_t *slot = &remote->counts->ranges[(shard.tag >> 1) % COUNTED_SHARDS];
    uint32_t name = (uint32_t)(shard.tag >> 24) & ~0xffU;
    uint32_t seen = *slot;
    uint32_t count;
    do
        count = (seen & ~0xffU) == name ? seen & 0xff : 0;
    while (!atomic_compare_exchange_weak(slot, &seen, name | ((count + 1) & 0xff)));
    return shard.size <= SMALL_SHARD || count == RANGES_BEFORE_WHOLE || mirror_is_coming(remote, shard);
}

static status_t read_range(const struct remote *remote, const struct found *found, uint8_t *to,
                           struct record *record) {
    SCOPED_BUFFER range = {0};
    TRY(mirror_read_range(remote, found->shard.object, found->at.offset, found->at.size, &range));
    slice_copy(to, buffer_slice(&range));
    return opens(remote, found, to, record) ? ST_OK : fail_damaged(remote, found->shard.object);
}

status_t shard_read(const struct remote *remote, const struct found *found, uint8_t *to,
                    struct record *record) {
    struct object shard = found->shard.object;
    SCOPED_FD fd = mirror_open(remote, shard, FETCHED_SHARD);
    if (fd < 0 && is_worth_fetching(remote, shard)) {
        /* A shard that is cut short may still have this record. */
        status_t status = mirror_fetch(remote, shard, EVICT_IDLE, &fd);
        TRY(status == ST_FULL || status == ST_BUSY || status == ST_CORRUPT ? ST_OK : status);
    }
    if (read_from(remote, found, fd, to, record))
        return ST_OK;
    TRY(read_range(remote, found, to, record));
    if (fd >= 0)
        mirror_drop(remote, shard, FETCHED_SHARD);
    return ST_OK;
}

static bool opens_item(const struct remote *remote, const struct found *found, struct slice bytes,
                       struct footer_item *item) {
    return footer_next(&bytes, remote->identity.seed, item) && item->head.checksum == found->at.checksum &&
           locator_of(&item->head, item->note).note == found->at.note;
}

static bool read_start(int fd, uint64_t offset, size_t size, struct buffer *room) {
    room->size = 0;
    return buffer_extend(room, size) && file_read_at(fd, room->data, size, offset);
}

bool shard_read_item_copy(const struct remote *remote, const struct found *found, struct buffer *room,
                          struct footer_item *item) {
    uint64_t footer_size = found->shard.object.size - found->shard.footer_at;
    uint64_t left = footer_size - smaller(footer_size, found->at.item);
    int fd = left ? mirror_open(remote, found->shard.object, FETCHED_FOOTER) : -1;
    if (fd < 0)
        return false;
    size_t size = read_start(fd, found->at.item, smaller(left, FIRST_READ), room)
                      ? footer_item_size(buffer_slice(room))
                      : 0;
    bool is_read = size && size <= left && (size <= room->size || read_start(fd, found->at.item, size, room));
    close(fd);
    return is_read && opens_item(remote, found, buffer_slice(room), item);
}

status_t shard_read_item(const struct remote *remote, const struct found *found, struct buffer *room,
                         struct footer_item *item) {
    if (shard_read_item_copy(remote, found, room, item))
        return ST_OK;
    struct slice footer;
    TRY(mirror_map(remote, found->shard.object, found->shard.footer_at, &footer));
    struct slice rest = slice_after(footer, smaller(found->at.item, footer.size));
    room->size = 0;
    buffer_append(room, rest.data, smaller(footer_item_size(rest), rest.size));
    mirror_unmap(footer);
    TRY(buffer_status(room));
    return opens_item(remote, found, buffer_slice(room), item) ? ST_OK
                                                               : fail_damaged(remote, found->shard.object);
}

static bool is_intact(const struct remote *remote, struct slice footer, int fd) {
    SCOPED_BUFFER room = {0};
    struct footer_item item;
    struct record record;
    bool intact = true;
    while (intact && footer.size)
        intact = footer_next(&footer, remote->identity.seed, &item) &&
                 read_start(fd, item.offset, record_size(&item.head), &room) &&
                 record_open(buffer_slice(&room), remote->identity.seed, &record) &&
                 record.checksum == item.head.checksum;
    return intact;
}

static status_t pull_checked(const struct remote *remote, struct object shard, struct slice footer,
                             bool *fetched) {
    SCOPED_FD fd = mirror_open(remote, shard, FETCHED_SHARD);
    if ((*fetched = fd < 0))
        TRY(mirror_fetch(remote, shard, EVICT_IDLE, &fd));
    if (is_intact(remote, footer, fd))
        return ST_OK;
    mirror_drop(remote, shard, FETCHED_SHARD);
    return fail_damaged(remote, shard);
}

status_t shard_pull(const struct remote *remote, struct shard_object shard, bool *fetched) {
    SCOPED_MAPPING footer = NO_SLICE;
    TRY(mirror_map(remote, shard.object, shard.footer_at, &footer));
    status_t status = pull_checked(remote, shard.object, footer, fetched);
    return status == ST_CORRUPT && !*fetched ? pull_checked(remote, shard.object, footer, fetched) : status;
}
