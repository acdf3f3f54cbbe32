#include <phonocache.h>
#include <stdio.h>

int main(void) {
    const int32_t ids[] = {12, 40, 7};
    const pc_value value = {PC_ARRAY, .as.array = {PC_DTYPE_INT32, .ndim = 1, (uint64_t[]){3}, ids}};
    const pc_query query = {.key = pc_text("a1")};
    pc_cache *cache = NULL;
    pc_dataset *tokens = NULL;
    pc_record *record = NULL;
    if (pc_cache_new(NULL, &cache) || pc_dataset_new(cache, "example/tokens", NULL, &tokens) ||
        pc_put(tokens, query, &value) || pc_get(tokens, query, &record))
        return fprintf(stderr, "%s\n", pc_last_error()), 1;
    const pc_array *array = &pc_record_value(record)->as.array;
    printf("%zu IDs, the first is %d\n", pc_array_count(array), *(const int32_t *)array->data);
    pc_record_free(record);
    pc_dataset_free(tokens);
    pc_cache_free(cache);
}
