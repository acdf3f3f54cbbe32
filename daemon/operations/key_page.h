/* A reply that lists some keys from a walk, and says where the walk goes on. */
#pragma once

#include "read_txn.h"
#include "request.h"

/* Runs in the read lane, with the request as its context, and fills the page that is the request's state. */
typedef status_t key_page_walk(struct read_txn *txn, void *request);

struct key_page {
    key_page_walk *walk;
    struct buffer text, marks;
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

/* Empty if damage has left it none. */
struct slice key_page_key_of(const struct request *request, const struct stored *stored);
/* True if the page is full, and the next is to begin behind this position. */
bool key_page_ends_at(struct key_page *page, struct slice position);

/* A handler's whole work, once the results that are on their way have been committed. */
status_t key_page_serve(struct request *request, key_page_walk *walk);
