#include "process.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, resource) resources;

static pid_t pid;

pid_t process_id(void) {
    return pid;
}

void process_lock(void) {
    pthread_mutex_lock(&lock);
}

void process_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static void in_child(void) {
    pid = getpid();
    struct resource *resource;
    LIST_FOREACH (resource, &resources, entry)
        resource->after_fork(resource);
    process_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pid = getpid();
    pthread_atfork(process_lock, process_unlock, in_child);
}

void process_add(struct resource *resource) {
    LIST_INSERT_HEAD(&resources, resource, entry);
}

void process_remove(struct resource *resource) {
    LIST_REMOVE(resource, entry);
}

struct resource *process_first(void) {
    return LIST_FIRST(&resources);
}

void owned_add(owned_list *list, struct owned *item, void (*destroy)(void *item)) {
    *item = (struct owned){*list, destroy};
    while (!atomic_compare_exchange_weak(list, &item->next, item))
        continue;
}

void owned_free_all(owned_list *list) {
    for (struct owned *item; (item = *list);) {
        *list = item->next;
        item->destroy(item);
    }
}
