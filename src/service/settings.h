/* What a front gives the service. Every supervisor has a copy. */
#pragma once

#include "guard/context.h"
#include "jobs/template_cache.h"
#include "tools/resolution_cache.h"

struct service_settings {
    struct config config;
    const char *folder; /* where relative paths start unless a request says otherwise */
    const char *origin; /* the real file that the requests are read from, or NULL */
    size_t jobs;        /* runs at a time, or 0 to admit them by their cores */
    bool is_batch;      /* the next task is there already, so its cell is worth building at once */
    notifier *notify;
    struct template_cache templates;
    struct resolution_cache resolutions;
    const char *snapshot_scope; /* what the ids of its snapshots start with */
};
