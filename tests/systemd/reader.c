/* Reads one record over and over through one handle, as a dataloader worker would, and fails at the first
 * read that does not give it. Usage: reader direct|socket DATASET KEY FIRST_ID. It creates MODE.reading after
 * each good read, and ends once `stop` exists. */
#include <stdio.h>
#include <stdlib.h>
#include <threads.h>
#include <unistd.h>

/* By path, since CMake does not build this file and so the linter knows no include directory for it. */
#include "../../client/include/phonocache.h"

static bool read_once(pc_dataset *dataset, const char *key, int64_t expected) {
    pc_record *record = NULL;
    if (pc_get(dataset, (pc_query){.key = pc_text(key)}, &record) != PC_OK)
        return false;
    bool right = *(const int64_t *)pc_record_value(record)->as.array.data == expected;
    pc_record_free(record);
    return right;
}

static bool touch(const char *path) {
    FILE *file = fopen(path, "w");
    return file && fclose(file) == 0;
}

int main(int argc, char **argv) {
    if (argc != 5)
        return 2;
    char marker[64];
    snprintf(marker, sizeof marker, "%s.reading", argv[1]);
    pc_options options = {.size = sizeof options, .no_direct = strcmp(argv[1], "socket") == 0};
    pc_cache *cache = NULL;
    pc_dataset *dataset = NULL;
    bool good =
        pc_cache_new(&options, &cache) == PC_OK && pc_dataset_new(cache, argv[2], NULL, &dataset) == PC_OK;
    long reads = 0;
    for (; good && access("stop", F_OK) != 0; reads++) {
        good = read_once(dataset, argv[3], strtoll(argv[4], NULL, 10)) && touch(marker);
        thrd_sleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
    if (good)
        printf("    %ld %s reads, none lost\n", reads, argv[1]);
    else
        fprintf(stderr, "%s read %ld was lost or wrong: %s\n", argv[1], reads, pc_last_error());
    pc_dataset_free(dataset);
    pc_cache_free(cache);
    return !good;
}
