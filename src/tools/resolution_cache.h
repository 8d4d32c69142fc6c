/* The tools that the supervisors of one `batch` or `serve` have found, each with what was seen of
 * the host on the way. One is used again only if all of that looks as it did. They are in a file in
 * memory with a fixed number of slots, where a newer one may take an older one's place. */
#pragma once

#include "host/observations.h"
#include "schema/resolved.h"

struct resolution_cache {
    int slots;
};

struct resolution {
    struct resolved_tools tools;
    const char *program, *program_file;
    struct strings options, interpreter;
    struct strings
        sought; /* paths of the workspace that were looked at, and that no task brought */
};

bool resolution_cache_make(struct arena *arena, struct resolution_cache *cache,
                           struct error *error);
/* `key` is a digest. */
bool resolution_recall(struct arena *arena, const struct resolution_cache *cache, const char *key,
                       struct resolution *resolution);
void resolution_keep(const struct resolution_cache *cache, const char *key,
                     struct resolution resolution, const struct observations *observations);
