/* A few descriptors that the supervisors of one `batch` or `serve` share, each under a key. They
 * wait in a socket's queue, so no process has to hold them, and they go when the last of those
 * does. */
#pragma once

#include "base/hash.h"

struct template_cache {
    int in, out, lock;
};

bool template_cache_make(struct arena *arena, struct template_cache *templates,
                         struct error *error);

struct maker {
    int (*make)(void *context);   /* a descriptor, or -1 */
    bool (*pause)(void *context); /* while another process makes it; false to give up */
    bool (*is_current)(int fd);
    void *context;
};

/* Gives the descriptor that was put there under `key` (a digest) within the last minute and is
 * current, or else the one that is made, which it then keeps. -1 if the maker failed or gave up. */
int template_cache_obtain(const struct template_cache *templates, const char *key,
                          const struct maker *maker);
