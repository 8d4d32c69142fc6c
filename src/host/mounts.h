/* The host's mount table. */
#pragma once

#include "base/text.h"

struct mount {
    const char *device; /* "MAJOR:MINOR" */
    const char *root;   /* the folder of that file system which is mounted */
    const char *path, *type;
    const char *options; /* the file system's own */
};
struct mounts LIST(struct mount);

/* From the text of /proc/PID/mountinfo, which it cuts up and keeps pointing into. */
bool mounts_parse(struct arena *arena, char *table, struct mounts *mounts, struct error *error);
bool mounts_list(struct arena *arena, struct mounts *mounts, struct error *error);
/* The other paths at which bind mounts show the real `path`, or something in it. */
struct strings mounts_other_names(struct arena *arena, const struct mounts *mounts,
                                  const char *path);
