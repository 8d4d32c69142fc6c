/* A few descriptors that the supervisors of one `batch` or `serve` share, each under a key. They
 * wait in a socket's queue, so no process has to hold them, and they go when the last of those
 * does. */
#pragma once

#include "base/hash.h"

struct shelf {
    int in, out, lock;
};

bool shelf_make(struct arena *arena, struct shelf *shelf, struct error *error);

struct maker {
    int (*make)(void *context);   /* a descriptor, or -1 */
    bool (*pause)(void *context); /* while another process makes it; false to give up */
    void *context;
};

/* Gives the descriptor that was put there under `key` (a digest) within the last minute, or else
 * the one that is made, which it then keeps. -1 if the maker failed or gave up. */
int shelf_obtain(const struct shelf *shelf, const char *key, const struct maker *maker);
