/* hutch's two chores for git, applying a patch and making a diff. Both read hostile bytes, so each
 * runs in a cell of its own that holds git and nothing of the task's but what it works on. */
#pragma once

#include "episode/changes.h"
#include "episode/chore.h"

enum { RELEASE_MAX_BYTES = 256 << 20 }; /* of the files in a diff, and of those released whole */

struct git {
    struct running *owner; /* the candidate's cell */
    const char *episode;
    struct resolved_tool tool;
    struct chore *patcher; /* it lasts from patch to patch: the shared folder can be mounted once */
};

/* Does nothing if it has been found already. */
bool git_find(struct git *git, struct running *owner, const char *episode, struct error *error);
/* To the owner's shared folder, which is its workspace. */
bool git_apply(struct git *git, struct bytes patch, struct error *error);
/* After the last patch. */
bool git_stop(struct git *git, struct error *error);
/* ERROR_REFUSED if the changes themselves are beyond what a diff can hold. */
bool git_diff(struct arena *arena, const struct git *git, const struct entries *changes,
              struct bytes *diff, struct error *error);
/* Whether a change belongs in the diff: it lies in the workspace, and outside `.git`. */
bool git_diff_holds(const struct resolved *resolved, const struct entry *change);
