/* A message that decodes has to encode and decode again. */
#include <stdlib.h>

#include "canonical.h"
#include "fuzz.h"
#include "message.h"

static bool decode(struct slice bytes, struct frame *frame) {
    *frame = (struct frame){0};
    if (bytes.size < FRAME_PREFIX_SIZE || frame_init(frame, bytes.data, MIB) != ST_OK ||
        frame_body_size(frame) > bytes.size - FRAME_PREFIX_SIZE)
        return false;
    frame->body = (uint8_t *)slice_duplicate(slice_after(bytes, FRAME_PREFIX_SIZE));
    return frame->body && frame_decode(frame) == ST_OK;
}

static void check_config(struct slice config) {
    struct buffer once = {0};
    struct buffer twice = {0};
    if (canonical_rewrite(config, &once) == ST_OK &&
        (canonical_rewrite(buffer_slice(&once), &twice) != ST_OK ||
         !slice_equal(buffer_slice(&once), buffer_slice(&twice))))
        abort();
    buffer_fini(&once);
    buffer_fini(&twice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct frame first;
    struct frame second = {0};
    struct buffer again = {0};
    if (decode(slice_of(data, size), &first)) {
        check_config(first.message.config);
        first.message.attachment = NO_SLICE;
        if (frame_encode(&again, &first.message) != ST_OK || !decode(buffer_slice(&again), &second) ||
            second.message.keys.count != first.message.keys.count ||
            !slice_equal(second.message.name, first.message.name))
            abort();
    }
    frame_fini(&first);
    frame_fini(&second);
    buffer_fini(&again);
    return 0;
}
