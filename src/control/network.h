/* The decisions about a connection that need no more than the task and the config. */
#pragma once

#include "control/plan.h"
#include "control/policy.h"

/* Where a cell with a destination finds the certificates that it should trust. */
#define CELL_CERTIFICATES "/etc/hutch/certificates.pem"

/* The config's secrets that the manifest names. One that the config lacks is an error. */
bool secrets_granted(struct arena *arena, const struct plan *plan, struct secrets *granted,
                     struct error *error);

/* Whether some `http` rule speaks or spoke of `host`: its `host` accepts it, or it has none. */
bool policies_inspect(const struct policies *policies, const char *host);
/* Whether some `http` rule speaks of a request's `path`. */
bool policies_judge_paths(const struct policies *policies);

/* A request's `path` as rules see it: decoded, without its query. NULL if servers differ on which
 * resource the target names, for then no rule can be enforced on it. */
const char *request_path(struct arena *arena, const char *target);
