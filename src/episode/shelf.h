/* A few descriptors that the supervisors of one `batch` or `serve` share, each under a key. They
 * wait in a socket's queue, so no process has to hold them, and they go when the last of those
 * does. */
#pragma once

#include "base/hash.h"

struct shelf {
    int in, out, lock;
};

bool shelf_make(struct arena *arena, struct shelf *shelf, struct error *error);

/* Gives the descriptor that was put there under `key` (a digest) within the last minute, or else
 * the one that `make` gives, which it then keeps. Others wait meanwhile. -1 if `make` gave that. */
int shelf_obtain(const struct shelf *shelf, const char *key, int (*make)(void *context),
                 void *context);
