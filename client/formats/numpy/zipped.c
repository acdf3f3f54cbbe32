#include "zipped.h"

#include "npy.h"

/* ---- torch.save() ---- */

static const char *const storage_classes[] = {
    [PC_DTYPE_BOOL] = "Bool",
    [PC_DTYPE_INT8] = "Char",
    [PC_DTYPE_INT16] = "Short",
    [PC_DTYPE_INT32] = "Int",
    [PC_DTYPE_INT64] = "Long",
    [PC_DTYPE_UINT8] = "Byte",
    [PC_DTYPE_FLOAT16] = "Half",
    [PC_DTYPE_BFLOAT16] = "BFloat16",
    [PC_DTYPE_FLOAT32] = "Float",
    [PC_DTYPE_FLOAT64] = "Double",
    [PC_DTYPE_COMPLEX64] = "ComplexFloat",
    [PC_DTYPE_COMPLEX128] = "ComplexDouble",
};

/* A view of a storage. Its numbers count elements, and are below 2**31. */
struct view {
    unsigned dtype;
    uint64_t stored, offset;
    size_t ndim;
    uint64_t shape[PC_MAX_DIMENSIONS], strides[PC_MAX_DIMENSIONS];
};

static bool take(struct slice *pickle, const char *opcodes) {
    struct slice taken;
    return slice_starts_with(*pickle, slice_of_text(opcodes)) && take_bytes(pickle, strlen(opcodes), &taken);
}

/* With the opcode that puts an object in the memo, and its number. */
static bool take_memoized(struct slice *pickle, const char *opcodes) {
    struct slice number;
    return take(pickle, opcodes) && take(pickle, "q") && take_bytes(pickle, 1, &number);
}

static bool take_text(struct slice *pickle, struct slice *text) {
    return take(pickle, "X") && take_bytes(pickle, 4, text) &&
           take_bytes(pickle, load_le(text->data, 4), text) && take_memoized(pickle, "");
}

static bool take_number(struct slice *pickle, uint64_t *number) {
    size_t width = take(pickle, "K") ? 1 : take(pickle, "M") ? 2 : 0;
    struct slice bytes;
    if ((!width && !take(pickle, "J")) || !take_bytes(pickle, width ? width : 4, &bytes))
        return false;
    *number = load_le(bytes.data, bytes.size);
    return *number <= INT32_MAX;
}

static bool take_tuple(struct slice *pickle, uint64_t *numbers, size_t *count) {
    *count = 0;
    if (take(pickle, ")"))
        return true;
    bool is_long = take(pickle, "(");
    for (struct slice ahead = *pickle; *count < PC_MAX_DIMENSIONS && take_number(&ahead, &numbers[*count]);
         ++*count)
        *pickle = ahead;
    static const char *const short_ends[] = {NULL, "\x85", "\x86", "\x87"};
    if (is_long)
        return take_memoized(pickle, "t");
    return *count && *count < COUNT_OF(short_ends) && take_memoized(pickle, short_ends[*count]);
}

static bool take_storage(struct slice *pickle, struct view *view) {
    struct slice text;
    if (!take(pickle, "(") || !take_text(pickle, &text) || !slice_is(text, "storage") ||
        !take(pickle, "ctorch\n"))
        return false;
    while (view->dtype < COUNT_OF(storage_classes) &&
           !(storage_classes[view->dtype] && take(pickle, storage_classes[view->dtype])))
        view->dtype++;
    return view->dtype < COUNT_OF(storage_classes) && take_memoized(pickle, "Storage\n") &&
           take_text(pickle, &text) && slice_is(text, "0") && take_text(pickle, &text) /* its device */ &&
           take_number(pickle, &view->stored) && take_memoized(pickle, "t") && take(pickle, "Q");
}

/* _rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, OrderedDict()) */
static bool parse(struct slice pickle, struct view *view) {
    size_t stride_count;
    return take_memoized(&pickle, "\x80\2ctorch._utils\n_rebuild_tensor_v2\n") && take(&pickle, "(") &&
           take_storage(&pickle, view) && take_number(&pickle, &view->offset) &&
           take_tuple(&pickle, view->shape, &view->ndim) &&
           take_tuple(&pickle, view->strides, &stride_count) && stride_count == view->ndim &&
           (take(&pickle, "\x88") || take(&pickle, "\x89")) &&
           take_memoized(&pickle, "ccollections\nOrderedDict\n") && take_memoized(&pickle, ")R") &&
           take_memoized(&pickle, "t") && take_memoized(&pickle, "R") && slice_is(pickle, ".");
}

/* Also bounds the tensor's size by its storage's. */
static bool fits(const struct view *view) {
    uint64_t count = 1;
    uint64_t last = view->offset;
    for (size_t i = 0; i < view->ndim; i++) {
        count *= view->shape[i];
        if (!count || count > view->stored)
            return false;
        last += (view->shape[i] - 1) * view->strides[i];
        if (last >= view->stored)
            return false;
    }
    return last < view->stored;
}

static void gather(const struct view *view, size_t axis, const uint8_t *from, struct buffer *to) {
    size_t width = pc_dtype_size(view->dtype);
    if (axis == view->ndim)
        buffer_append(to, from, width);
    else if (axis + 1 == view->ndim && view->strides[axis] == 1)
        buffer_append(to, from, view->shape[axis] * width);
    else
        for (size_t i = 0; i < view->shape[axis]; i++)
            gather(view, axis + 1, from + i * view->strides[axis] * width, to);
}

/* All members lie in one folder, which is named after the file. Empty if there is no such member. */
static struct slice find_member(const struct zip *zip, const char *name) {
    const uint8_t *slash = memchr(zip->names[0].data, '/', zip->names[0].size);
    struct slice folder = slice_of(zip->names[0].data, slash ? (size_t)(slash + 1 - zip->names[0].data) : 0);
    for (size_t i = 0; slash && i < zip->count; i++)
        if (slice_starts_with(zip->names[i], folder) &&
            slice_is(slice_after(zip->names[i], folder.size), name))
            return buffer_slice(&zip->members[i].storage);
    return NO_SLICE;
}

bool torch_tensor_read(const struct zip *zip, struct held_array *held) {
    struct view view = {0};
    struct slice data = find_member(zip, "data/0");
    struct slice order = find_member(zip, "byteorder");
    if (!slice_is(find_member(zip, "version"), "3\n") || (order.size && !slice_is(order, "little")) ||
        !parse(find_member(zip, "data.pkl"), &view) || data.size != view.stored * pc_dtype_size(view.dtype) ||
        !fits(&view))
        return false;
    held->storage.size = 0;
    gather(&view, 0, data.data + view.offset * pc_dtype_size(view.dtype), &held->storage);
    held_array_describe(held, view.dtype, view.ndim, view.shape);
    held->array.flavor = PC_FLAVOR_TENSOR;
    return !held->storage.failed;
}

/* ---- np.savez() ---- */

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

bool zipped_read(struct zipped *zipped, const char *path, bool is_npz) {
    if (!zip_read(&zipped->zip, path))
        return false;
    if (is_npz)
        return read_arrays(zipped);
    if (!torch_tensor_read(&zipped->zip, &zipped->tensor))
        return false;
    zipped->value = (pc_value){.kind = PC_ARRAY, .as.array = zipped->tensor.array};
    return true;
}

void zipped_fini(struct zipped *zipped) {
    held_array_fini(&zipped->tensor);
    zip_fini(&zipped->zip);
}
