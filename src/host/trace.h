/* Resolves a host path as the kernel would, remembering each symbolic link on the way. */
#pragma once

#include <sys/stat.h>

#include "host/observations.h"
#include "schema/resolved.h"

struct traced {
    const char *real;
    struct stat status;
};

/* `path` is absolute. Adds the links that it passes to `links`, unless that is NULL. Sets errno:
 * EILSEQ for a name that is not UTF-8, which no record could hold. */
bool trace_path(struct arena *arena, const char *path, struct links *links, struct traced *traced);
/* The same, among other looks at the host. Gives the real path, or NULL. */
const char *trace_observed(struct observations *observations, const char *path,
                           struct links *links);
