/* Whether one entry of an OSV record's `affected` holds a version. */
#pragma once

#include "audit/osv.h"

struct assessment {
    enum standing standing; /* unknown where the entry gives only commits */
    const char *fixed;      /* lives as long as the entry */
};

bool affected_assess(json_t *affected, const char *version, version_order *order,
                     struct assessment *assessment, struct error *error);
