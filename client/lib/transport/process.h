/* What the library keeps per process, so that fork() is safe from any thread at any time. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

/* The library's one lock. It guards pointers and lists, is never held across a wait, and fork() takes it. */
void process_lock(void);
void process_unlock(void);

/* As getpid(), without the system call. */
pid_t process_id(void);

/* Something that a forked child has to put right at once. */
struct resource {
    LIST_ENTRY(resource) entry;
    void (*after_fork)(struct resource *resource);
};

/* These need the lock. */
void process_add(struct resource *resource);
void process_remove(struct resource *resource);
struct resource *process_first(void);

/* The first member of something that stays until a cache or a handle is freed, so that any thread can use it
 * without a lock or a count of references. */
struct owned {
    struct owned *next;
    void (*destroy)(void *item);
};

/* Starts as NULL, and only grows. */
typedef _Atomic(struct owned *) owned_list;

void owned_add(owned_list *list, struct owned *item, void (*destroy)(void *item));
void owned_free_all(owned_list *list);
