/* A table that is accepted gives IDs for each of its own symbols. */
#include "symbols.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct symbols symbols;
    if (symbols_init(&symbols, fuzz_file(data, size).text) == ST_OK)
        for (void *at = json_object_iter(symbols.ids); at; at = json_object_iter_next(symbols.ids, at)) {
            struct slice symbol = slice_of_text(json_object_iter_key(at));
            if (symbol.size && !symbols.is_piper && !symbols_match(&symbols, symbol, &(size_t){0}))
                abort();
        }
    symbols_fini(&symbols);
    return 0;
}
