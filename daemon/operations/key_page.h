/* A reply that lists some keys from a walk, and says where the walk goes on. */
#pragma once

#include "request.h"

struct key_page {
    struct buffer text;
    struct buffer cursor; /* empty on the last page */
    uint64_t checked;     /* the reply's `count` */
    bool names_corrupt;   /* its keys count as corrupt reads */
    size_t count;
    struct slice keys[MAX_BATCH]; /* only the sizes, while `text` can still move */
};

static inline void key_page_add(struct key_page *page, struct slice key) {
    buffer_append(&page->text, key.data, key.size);
    page->keys[page->count++].size = key.size;
}

/* A handler's whole work. `walk` runs in the read lane, and fills the page that is the request's state. */
status_t key_page_serve(struct request *request, status_t (*walk)(struct request *request));
