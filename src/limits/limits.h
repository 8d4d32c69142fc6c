/* Holds a cell to its envelope's cpu, memory and processes, and measures what it drew: by cgroup
 * where this user can make one, and otherwise by a watchdog. Runs in the supervisor. */
#pragma once

#include <sys/param.h>

#include <sys/resource.h>

#include "cell/recipe.h"
#include "host/mounts.h"
#include "schema/envelope.h"
#include "schema/evidence.h"

struct limits;

/* What the watchdog needs to see and signal a built cell. All outlive the limits. */
struct limited_cell {
    int proc;          /* the cell's own /proc, where its init is 1 */
    int store;         /* the tmpfs that holds all that it writes, or -1 for real disk */
    const int *gauges; /* by GAUGE_, if `max_tasks` was set */
    const struct rusage *reaped;
};

struct usage {
    int64_t cpu_time_us, peak_memory_bytes;
};

static inline struct usage usage_add(struct usage a, struct usage b)
{
    return (struct usage){a.cpu_time_us + b.cpu_time_us,
                          MAX(a.peak_memory_bytes, b.peak_memory_bytes)};
}

/* Optional, before starting many supervisors: does once what each would otherwise do for itself,
 * which may be to ask systemd for a cgroup. */
void limits_prepare(void);

/* Makes the limits before any process is under them, and says in `entry` how init gets under them.
 * `processes` counts the candidate's alone. The descriptors in `entry` belong to the limits.
 * `mounts` is the host's table, or empty to have it read. */
bool limits_create(struct arena *arena, const char *episode, const struct envelope *envelope,
                   bool require_cgroup, struct mounts mounts, struct limits **limits,
                   struct cell_limits *entry, struct error *error);
/* Whether a process must be born under them, as with cgroup v2. If not, it can be started first. */
bool limits_come_first(struct arena *arena, const struct mounts *mounts);
/* After the cell is built and before its first command. */
bool limits_attach(struct limits *limits, struct limited_cell cell, struct error *error);

/* While no command runs, an idle cell is looked at seldom. */
void limits_set_busy(struct limits *limits, bool busy);

/* Whether the enforcer needs to hear of each descriptor that is sent over a socket, as below. */
bool limits_follow_descriptors(const struct limits *limits);
void limits_note_sent(struct limits *limits, pid_t thread, int fd);
/* For a sealed file that hutch filled, such as a command's input: it is not the cell's memory. */
void limits_note_lent(struct limits *limits, int fd);
/* Says that the cell had this many processes at once, which the watchdog may not have seen. */
void limits_note_processes(struct limits *limits, int64_t count);
/* Call at least every limits_period_us(), which may change with each call, and once more after the
 * last process has died. Returns false, with the outcome, if a limit has been passed since the last
 * call or still is, or with OUTCOME_CANCELLED once that cannot be told. */
bool limits_hold(struct limits *limits, enum outcome *outcome);
int64_t limits_period_us(const struct limits *limits);

/* So far; after the last process has died, in all. */
struct usage limits_usage(struct limits *limits);
/* "cgroup" or "watchdog" */
const char *limits_by(const struct limits *limits);
/* For people: where the cgroup is, or why there is none. */
const char *limits_detail(const struct limits *limits);

/* After init has been reaped. Takes NULL. */
bool limits_destroy(struct limits *limits, struct error *error);
/* Removes the empty cgroups that killed supervisors left beside these. */
void limits_sweep(struct limits *limits);
/* Reads the counters once, since a cgroup's file is slow to open for the first time. */
void limits_warm_up(struct limits *limits);
