#include "zipped.h"

#include "npy.h"
#include "torch_tensor.h"

static bool read_arrays(struct zipped *zipped) {
    struct zip *zip = &zipped->zip;
    for (size_t i = 0; i < zip->count; i++) {
        /* It occurs at the end alone: given "a.npy" and "a.npy.npy", np.load() reads the first for both. */
        struct slice name = zip->names[i];
        const uint8_t *suffix = memmem(name.data, name.size, ".npy", 4);
        if (!suffix || suffix + 4 != name.data + name.size || npy_parse(&zip->members[i]) != ST_OK)
            return false;
        zipped->items[2 * i] = (pc_value){.kind = PC_STRING, .as.bytes = {name.data, name.size - 4}};
        zipped->items[2 * i + 1] = (pc_value){.kind = PC_ARRAY, .as.array = zip->members[i].array};
    }
    zipped->value = (pc_value){.kind = PC_DICT, .as.children = {zipped->items, 2 * zip->count}};
    return true;
}

static bool read_tensor(struct zipped *zipped) {
    if (!torch_tensor_read(&zipped->zip, &zipped->tensor))
        return false;
    zipped->value = (pc_value){.kind = PC_ARRAY, .as.array = zipped->tensor.array};
    return true;
}

bool zipped_read(struct zipped *zipped, const char *path, bool is_npz) {
    return zip_read(&zipped->zip, path) && (is_npz ? read_arrays(zipped) : read_tensor(zipped));
}

void zipped_fini(struct zipped *zipped) {
    held_array_fini(&zipped->tensor);
    zip_fini(&zipped->zip);
}
