/* The host's mount table. */
#pragma once

#include "base/text.h"

struct mount {
    const char *device; /* "MAJOR:MINOR" */
    const char *root;   /* the folder of that file system which is mounted */
    const char *path, *type;
};
struct mounts LIST(struct mount);

bool mounts_list(struct arena *arena, struct mounts *mounts, struct error *error);
/* The other paths at which bind mounts show the real `path`, or something in it. */
struct strings mounts_other_names(struct arena *arena, const struct mounts *mounts,
                                  const char *path);
