/* The readers of other tools' files. */
#pragma once

#include "sink.h"

file_reader kaldi_ark_read;
/* Lines of a key and a reference: Kaldi's scp, and ESPnet's lists of .npy files. */
file_reader scp_read;
/* Lines of a key and integers. */
file_reader text_int_read;
file_reader espnet_json_read;
/* `path` is the .idx or the .bin. */
file_reader fairseq_index_read;
file_reader fairseq_labels_read;
file_reader safetensors_read;
/* A folder of .npy, .npz and .pt files, or one of them. The second leaves Coqui's file names as they are. */
file_reader folder_read, folder_read_plainly;
