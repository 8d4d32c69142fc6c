/* One command on its way through staging, and the steps that it takes. */
#pragma once

#include "episode/staging.h"
#include "schema/result.h"

struct stage {
    struct arena *arena;
    struct staging *staging;
    struct running *owner; /* the candidate's cell */
    struct execution *execution;
    int64_t started_us;
    struct bytes program; /* as far as it has got */
    bool stopped;         /* a step has ended the command, and filled in `execution` */
};

/* source.c */
bool compiler_prepare(struct staging *staging, struct error *error);
bool compile_source(struct stage *stage, struct error *error);
/* module.c */
bool compile_module(struct stage *stage, struct error *error);

/* Opens a file with the authority of a cell's candidate, so that a label on it is heard. */
bool stage_read(struct stage *stage, const struct cell *cell, const char *path,
                struct error *error);
/* Runs `step` in a started chore. A step that is ended by a limit, or along with the candidate's
 * command, stops the stage. */
bool stage_run(struct stage *stage, struct chore *chore, struct execution *step,
               struct error *error);
/* Makes how `step` ended, and its `complaint`, the command's. */
void stage_stop(struct stage *stage, const struct execution *step, const struct capture *complaint);
struct draw draws_add(struct draw a, struct draw b);
void stage_note(const struct stage *stage, const char *what, enum tier tier, bool cached);
