#include "zipped.h"

#include "reader.h"

/* No mutation gets past an archive's checksums, so the input is also tried as a tensor's pickle. */
static void read_as_pickle(const uint8_t *data, size_t size) {
    static const uint8_t stored[48];
    struct zip zip = {
        3, .names = {slice_of_text("a/data.pkl"), slice_of_text("a/data/0"), slice_of_text("a/version")}};
    buffer_append(&zip.members[0].storage, data, size);
    buffer_append(&zip.members[1].storage, stored, sizeof stored);
    buffer_append_text(&zip.members[2].storage, "3\n");
    struct held_array held = {0};
    if (torch_tensor_read(&zip, &held))
        checksum_64(array_bytes(&held.array), 0);
    held_array_fini(&held);
    zip_fini(&zip);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct zipped zipped = {0};
    struct path path = fuzz_file(data, size);
    if (zipped_read(&zipped, path.text, true) || zipped_read(&zipped, path.text, false))
        fuzz_take(NULL, "", slice_of_text("k"), &zipped.value);
    zipped_fini(&zipped);
    read_as_pickle(data, size);
    return 0;
}
