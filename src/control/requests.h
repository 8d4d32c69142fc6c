/* The requests that a run itself makes of its policies. */
#pragma once

#include "control/plan.h"

struct program {
    const char *name, *path;
    struct strings arguments; /* those after the name */
};

/* {"name", "path", "args"}. A byte that is not UTF-8 is judged as U+FFFD. */
json_t *exec_arguments(const struct program *program);

struct ruling {
    const char *tool;
    json_t *arguments;
    struct decision decision;
};
struct rulings LIST(struct ruling);

/* On each of the task's grants and on its launch, where a policy names that tool. */
struct rulings plan_rulings(struct arena *arena, const struct plan *plan);
/* Fails with the first refusal. */
bool rulings_allow(const struct rulings *rulings, struct error *error);
bool plan_is_allowed(const struct plan *plan, struct error *error);
/* Whether the plan's tier can enforce its policies. */
bool check_enforceable(const struct plan *plan, struct error *error);
