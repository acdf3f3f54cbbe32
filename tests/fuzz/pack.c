#include "pack.h"

#include "checksum.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file;
    if (stream_open(fuzz_file(data, size).text, &file) != ST_OK)
        return 0;
    struct pack_reader reader;
    if (pack_reader_init(&reader, file) == ST_OK &&
        pack_reader_peek_end(&reader, &(uint64_t){0}, &(uint64_t){0}) == ST_OK)
        for (struct slice entry; pack_reader_next(&reader, &entry) == ST_OK;)
            checksum_64(entry, 0);
    pack_reader_fini(&reader);
    fclose(file);
    return 0;
}
