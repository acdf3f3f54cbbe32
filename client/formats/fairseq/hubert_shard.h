/* HuBERT's dumped features: SPLIT_RANK_COUNT.npy holds the frames of many utterances, and a .len file beside
 * it has a line with each one's number of frames. */
#pragma once

#include "formats.h"

/* Whether the .npy file is one, by its name and by the .len file or --tsv. */
bool hubert_is_shard(const struct sink *sink, const char *path);
/* `name` starts the keys where no .tsv gives them. */
MUST_CHECK status_t hubert_shard_read(struct sink *sink, const char *path, struct slice name);
