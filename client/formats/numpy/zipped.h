/* Reads the usual .npz and .pt files without Python: a few numeric arrays from np.savez(), or one dense
 * tensor from torch.save(). Any other file, and one that is damaged, is left for the python_loader to read or
 * refuse. */
#pragma once

#include "zip.h"

/* Starts zeroed, and can be filled again and again. */
struct zipped {
    pc_value value; /* points into this struct */
    pc_value items[2 * ZIP_MAX_MEMBERS];
    struct held_array tensor;
    struct zip zip;
};

/* False if the file is left for Python. */
bool zipped_read(struct zipped *zipped, const char *path, bool is_npz);
void zipped_fini(struct zipped *zipped);

/* False unless it is the archive of one dense tensor. Its pickle is compared with the one form that such a
 * tensor has, and never run. */
bool torch_tensor_read(const struct zip *zip, struct held_array *held);
