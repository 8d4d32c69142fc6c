/* Takes a command from what the candidate gave to what its cell can start: C to a module or a
 * native program, and a module to wasmtime's code. Each compiler is a chore under the task's
 * envelope, and what it draws is counted as the command's. */
#pragma once

#include "episode/chore.h"
#include "episode/guard.h"

struct staging {
    struct guard *guard;
    const char *episode;
    struct chore *compiler; /* for C. It lasts: a shared folder can be mounted once */
    struct draw drawn;      /* by the chores that are gone */
};

/* Before the cell starts: a missing compiler is found out here. */
bool staging_prepare(struct staging *staging, struct guard *guard, const char *episode,
                     struct error *error);
/* As running_execute(). Source that does not compile is a command that failed. */
bool staging_execute(struct arena *arena, struct staging *staging, struct execution *execution,
                     struct error *error);
/* Adds what the chores have drawn so far to the cell's own `draw`. */
struct draw staging_draw(const struct staging *staging, struct draw draw);
/* Safe at any stage. */
bool staging_stop(struct staging *staging, struct error *error);
