/* The supervisor's hold on a cell.
 *
 *   supervisor ── requests, reports ──▶ init (pid 1) ──▶ command ──▶ ...
 *
 * Init is a clone of the supervisor in new namespaces. It builds the cell from a recipe, gives up
 * all that it needed to do so, and from then on has only the candidate's own authority: whatever it
 * opens on request, the candidate could have opened. Its exit kills every other process. */
#pragma once

#include <sys/resource.h>

#include "cell/network.h"
#include "cell/protocol.h"
#include "cell/recipe.h"

struct cell {
    int pidfd; /* init's; readable once every process is gone */
    int requests;
    int reports; /* readable when a command has ended, or init has */
    int root, store, proc;
    int mounts;   /* their namespace, which is held so that init need not unmount to exit */
    int original; /* its image as it was, or -1 */
    int listener; /* the seccomp listener */
    int shared[SHARE_COUNT]; /* detached mounts of the shared folder, or -1 */
    int gauges[GAUGE_COUNT]; /* -1 unless the watchdog holds the limits */
    int64_t deadline_us;     /* no wait for init lasts beyond it */
    pid_t pid;               /* init's, until it is stopped */
    struct rusage reaped;    /* of init and all that it waited for, once it is stopped */
};

/* A preloaded interpreter. The memory is shared with other cells, so it cannot be what is executed:
 * through /proc/self/exe, a candidate could change its mode and attributes. */
struct cell_image {
    int memory;  /* the resumer gets it as 3, and closes it */
    int resumer; /* this cell's own copy */
};

struct cell_command {
    const char *program, *folder;
    const char *const *arguments;
    size_t argument_count;
    const char *const *variables;
    size_t variable_count;
    int streams[3];
    const struct cell_image *image; /* to run in the program's place, or NULL */
    struct spawn_options options;
    uint32_t id;
};

#define CELL_NONE                                                                                  \
    ((struct cell){-1, -1, -1, -1, -1, -1, -1, -1, -1, {-1, -1}, {-1, -1, -1, -1, -1}, 0})

/* Starting returns at once, so that the supervisor can work while init builds. `network` has been
 * started. Without `limits`, init joins it only after cell_send_limits(). */
bool cell_start(const struct recipe *recipe, struct cell_network *network,
                const struct cell_limits *limits, struct cell *cell, struct error *error);
/* Whether the caller must first give init's user namespace its subordinate ids. */
static inline bool cell_awaits_maps(const struct recipe *recipe)
{
    return recipe->settings.identity.first_uid && !recipe->settings.identity.started_by_root;
}
/* Lets an init that awaits a tracer or maps go on. Sets errno. */
bool cell_proceed(const struct cell *cell);
bool cell_send_limits(const struct cell *cell, struct cell_network *network,
                      const struct cell_limits *limits, struct error *error);
bool cell_await_built(struct cell *cell, struct error *error);

/* These set errno. */
bool cell_spawn(const struct cell *cell, const struct cell_command *command);
/* A request with no descriptor and no reply. */
bool cell_tell(const struct cell *cell, struct request request);
/* False if init died without making one. `*fd` is the caller's to close, or -1. */
bool cell_read_report(const struct cell *cell, struct report *report, int *fd);
/* By the type in `mode`: a folder with those above it, a link to `target`, or a file's permissions.
 */
bool cell_make(const struct cell *cell, const char *path, mode_t mode, const char *target);

/* Each returns a descriptor that init made, or -1 with errno. A file is open without blocking. */
int cell_open(const struct cell *cell, const char *path, enum open_purpose purpose);
int cell_socket(const struct cell *cell, int domain, int type, int protocol);

/* Kills init. The second returns when every process is gone. The cell's files can still be read. */
void cell_kill(const struct cell *cell);
void cell_stop(struct cell *cell);
void cell_destroy(struct cell *cell);
