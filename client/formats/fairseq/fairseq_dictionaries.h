/* Token IDs mean nothing without their dictionary. Each imported line of labels has the dictionary's symbols
 * as its source, and the dataset NAME.dictionaries keeps them. With both, the Python integration tells labels
 * of another dictionary from labels that have no source. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

/* `symbols` has each symbol and a newline, in the order of their IDs. */
MUST_CHECK status_t fairseq_dictionary_keep(pc_cache *cache, const pc_dataset *labels, struct slice symbols);
