/* What an audit leaves for the selector, and the selector's way round an exposed tier. */
#pragma once

#include "control/tiers.h"

struct exposure {
    const char *by[TIER_MICROVM + 1]; /* an advisory that breaches the tier, or NULL */
    time_t good_until;                /* then the records are stale, or a waiver has expired */
};

/* Native code may move on to a stronger tier. A module has nowhere to go, and is refused. */
bool exposure_avoid(struct arena *arena, const struct exposure *exposure, enum exposed action,
                    struct selection *selection, struct error *error);
