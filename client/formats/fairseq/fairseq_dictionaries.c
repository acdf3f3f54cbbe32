#include "fairseq_dictionaries.h"

#include "checksum.h"
#include "text.h"

status_t fairseq_dictionary_keep(pc_cache *cache, const pc_dataset *labels, struct slice symbols) {
    pc_dataset *kept;
    pc_dataset_options options = {.size = sizeof options, .config = "{}"};
    TRY(pc_dataset_new(cache, FORMAT("%s.dictionaries", pc_dataset_name(labels)), &options, &kept));
    struct formatted key = text_format("%016jx", (uintmax_t)checksum_64(symbols, 0));
    status_t status = pc_put(kept, (pc_query){.key = pc_text(key.text)},
                             &(pc_value){.kind = PC_BYTES, .as.bytes = {symbols.data, symbols.size}});
    pc_dataset_free(kept);
    return status;
}
