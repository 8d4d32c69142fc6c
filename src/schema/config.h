/* The operator's config. Its paths are absolute. */
#pragma once

#include "schema/task.h"

/* The most that a task may ask for. An empty list allows nothing of its kind. */
struct ceiling {
    bool set;
    bool lists_tools;
    struct strings workspace, read, write, tools, network, devices, secrets, release, env;
    struct envelope envelope; /* negative where it sets no bound */
};

struct config {
    const char *path; /* NULL if there is none */
    struct document document;
    struct ceiling ceiling;
    struct strings protected;
    enum hostility min_hostility;
    bool require_cgroup; /* refuse to run under the watchdog */
    bool always_copy;    /* copy writable grants instead of laying an overlay on them */
    json_t *labels, *policy, *secrets, *host_tools;
    json_t *toolchains; /* read by the catalogue */
};

/* Relative paths start from `folder`, and `~` is `home`. */
bool config_read(const struct document *document, const char *folder, const char *home,
                 struct config *config, struct error *error);
