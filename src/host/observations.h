/* What was seen of the host's paths during one piece of work, so that a later one can tell cheaply
 * whether it would see the same. */
#pragma once

#include <glob.h>
#include <stdint.h>

#include "base/moment.h"
#include "base/text.h"

enum observation_kind {
    SEEN_ENTRY,      /* what has that name. Of a folder, only which one it is */
    SEEN_CONTENT,    /* of what the name leads to, be it a folder's list of names */
    SEEN_EXECUTABLE, /* whether it is, for this user */
};

/* Compared as bytes. Each member is 0 where it does not matter. */
struct appearance {
    int64_t failure; /* an errno */
    int64_t device, inode, mode, size, changed_ns;
};

struct appearance appearance_of(enum observation_kind kind, const char *path);
/* Whether a change after `start` would have to show in it. File times advance in ticks. */
bool appearance_is_settled(const struct appearance *seen, struct moment start);

struct observation {
    const char *path;
    enum observation_kind kind;
    struct appearance appearance;
};

/* Zero but for `arena` at first. It must be ended. */
struct observations {
    struct arena *arena;
    struct LIST(const struct observation *) all;
    void *index;
    bool are_incomplete; /* too many, or one failed for a reason that may pass: no more are kept */
};
void observations_end(struct observations *observations);

/* A path is looked at once, and keeps its appearance from then on. Sets errno. */
struct appearance observe(struct observations *observations, enum observation_kind kind,
                          const char *path);
/* As glob(3) with no flags. */
int observe_matches(struct observations *observations, const char *pattern, glob_t *matches);
/* For what was observed, and then could not be opened for the reason in errno. */
void observations_note_failure(struct observations *observations);

/* Whether every change since `start`, which was before the first of them, is certain to show. A
 * file system that another machine changes may be slow to tell. */
bool observations_are_reliable(const struct observations *observations, struct moment start);
bool observation_holds(const struct observation *observation);
