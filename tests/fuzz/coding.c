/* The input is a coded block to decode. It is also an array to code, which has to come back exactly, and
 * whose coded bytes are then damaged behind their checksums. Its first four bytes choose the dtype, the
 * shape, the tolerance and the damage. */
#include "coding.h"

#include <math.h>
#include <stdlib.h>

#include "description.h"
#include "fuzz.h"

static void decode_block(struct slice block, size_t plain_size) {
    uint32_t end = (uint32_t)block.size;
    struct record record = {.description = slice_of(&end, 0),
                            .payload_size = block.size,
                            .plain_size = plain_size,
                            .is_coded = true};
    uint8_t *plain = malloc(plain_size);
    status_t status = coding_read(&record, NULL, block.data, plain);
    if (status != ST_OK && status != ST_CORRUPT)
        abort();
    free(plain);
}

/* The bytes are repeated, so that short inputs reach zstd too. */
static void append_array(struct buffer *out, const uint8_t *choices, struct slice bytes) {
    struct node node = {.kind = NODE_ARRAY, .dtype = choices[0] % 15 + 1, .ndim = 2};
    node.shape[1] = choices[1] + 1U;
    node.shape[0] = bytes.size * (choices[0] / 15 + 1U) / dtype_size(node.dtype) / node.shape[1];
    uint64_t size = 0;
    struct buffer description = {0};
    description_place_array(&node, &size);
    description_append(&description, &node);
    uint8_t *payload = record_begin(out, &(struct record){.key = slice_of_text("k"),
                                                          .description = buffer_slice(&description),
                                                          .payload_size = size});
    for (size_t i = 0; i < size; i++)
        payload[i] = bytes.data[i % bytes.size];
    buffer_fini(&description);
}

static void code_array(const uint8_t *choices, struct slice bytes) {
    json_auto_t *tolerance = choices[2] ? json_real(ldexp(1.3, choices[2] - 140)) : NULL;
    struct buffer plain = {0};
    struct buffer coded = {0};
    struct buffer decoded = {0};
    append_array(&plain, choices, bytes);
    coding_round(plain.data, tolerance);
    record_seal(plain.data, 0);
    buffer_append(&coded, plain.data, plain.size);
    if (coding_round(coded.data, tolerance) || coding_compress(&coded, 0, tolerance) != ST_OK)
        abort();
    record_seal(coded.data, 0);
    struct record record;
    if (!record_open(buffer_slice(&coded), 0, &record) ||
        coding_append_plain(&decoded, &record, 0) != ST_OK ||
        !slice_equal(buffer_slice(&decoded), buffer_slice(&plain)))
        abort();
    if (record.is_coded && record_block_count(&record) == 1) {
        coded.data[record.head_size + choices[3] * record.payload_size / 256] ^= bytes.data[0];
        decode_block(slice_of(coded.data + record.head_size, record.payload_size), record.plain_size);
    }
    buffer_fini(&plain);
    buffer_fini(&coded);
    buffer_fini(&decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size <= 4)
        return 0;
    decode_block(slice_of(data + 4, size - 4), load_le(data, 2) + 1);
    code_array(data, slice_of(data + 4, size - 4));
    return 0;
}
