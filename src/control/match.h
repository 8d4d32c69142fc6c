/* Whether a value satisfies a constraint. */
#pragma once

#include "schema/constraint.h"

/* The work left for one rule's patterns. Once `gave_up` is set, answers mean nothing. */
struct effort {
    int64_t steps_left;
    bool gave_up;
};
#define FRESH_EFFORT ((struct effort){.steps_left = 1000000})

/* Every value satisfies NULL. */
bool constraint_holds(const struct constraint *constraint, const json_t *value,
                      struct effort *effort);
