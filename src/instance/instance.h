/* One live cell under its limits, from its start to its destruction: a candidate's, or a helper's.
 * What runs in it is in command.h. */
#pragma once

#include "instance/seccomp_notify.h"
#include "instance/streams.h"
#include "limits/limits.h"
#include "tiers/tier.h"
#include "view/layers.h"

enum { GRACE_US = 200000 }; /* for init to kill and count the others, before it is killed itself */

/* A cell on paper. */
struct design {
    struct cell_spec spec;
    struct runtime runtime;
    struct recipe recipe;
    struct layers layers;
};

struct instance {
    struct arena *arena;
    struct loop *loop;
    struct host_facts facts;
    struct design design;
    struct limits *limits;
    struct cell_network *network;
    struct cell cell;
    struct cell proxy; /* in a tier with a guest, it runs the commands in init's place */
    struct seccomp_notify notify;
    bool ended;           /* every process is dead, or is being killed */
    enum outcome verdict; /* why hutch ended it; OUTCOME_EXITED if it did not */
    bool is_empty;        /* init has reaped the last of the others, and is on its way out */
    bool lost_limits, lost_init;
    enum disk_state disk_state;             /* if that is why it was ended */
    int64_t time_used_us, clock_started_us; /* the second is 0 while the clock is stopped */
    struct streams *streams;
    struct command *commands; /* those that run, the latest first */
    loop_handler *on_report;  /* theirs, from the first command on */
    uint32_t latest_id;
    bool has_company;        /* as of the latest report, some process was left in the cell */
    bool ends_at_limit;      /* it has had no command but a last one, or has that one now */
    bool awaits_culprit;     /* init has been asked who passed a limit */
    int strikes;             /* how many times in a row that was */
    struct instance *helper; /* a helper cell that is working for it, and ends with it; or NULL */
};

/* The slowest part of a cell needs no plan, so a caller may start it early. It is for one cell. */
struct cell_network *instance_start_network(struct arena *arena, struct error *error);

/* Nothing is started yet, but it can be ended and destroyed. */
struct instance instance_new(struct arena *arena, struct loop *loop);
/* Returns while the cell is still being built. `name` is for its cgroup. `network` may be NULL. */
bool instance_start(struct instance *instance, const struct cell_spec *spec, const char *name,
                    struct cell_network *network, struct error *error);
/* For a cell that is built ahead: does what it can of instance_await() before there is a task. */
bool instance_stand_by(struct instance *instance, struct error *error);
/* Before instance_await(): takes on `spec` if its recipe is the one that the cell was started by.
 */
bool instance_adopt(struct instance *instance, const struct cell_spec *spec);
/* Returns once it is built, and its guest has booted. */
bool instance_await(struct instance *instance, struct error *error);

/* The wall time is counted by a clock that starts with the first command, and may be stopped while
 * the candidate waits for hutch. Stopping it returns whether it ran. */
void instance_start_clock(struct instance *instance);
bool instance_stop_clock(struct instance *instance);
int64_t instance_time_used_us(const struct instance *instance);

/* Looks at the limits now, and again as often as they then need. */
void instance_check_limits(struct instance *instance);
void instance_pace_limits(struct instance *instance);
/* Has the command that did it killed, or else ends the cell. */
void instance_limit_passed(struct instance *instance, enum outcome passed);
/* Writes a file with the candidate's own authority. */
bool instance_write(struct instance *instance, const char *path, struct bytes content,
                    enum open_purpose purpose, struct error *error);
/* Kills every process. The first verdict stands. */
void instance_end(struct instance *instance, enum outcome verdict);
/* Returns when no process of the candidate's is left. */
void instance_kill(struct instance *instance);
/* These two are safe at any stage, once no command runs. The first leaves the mounts and cgroups.
 */
void instance_stop(struct instance *instance);
enum haste { AT_LEISURE, ON_TWO_CORES };
bool instance_destroy(struct instance *instance, enum haste haste, struct error *error);

static inline bool instance_has_guest(const struct instance *instance)
{
    return instance->design.runtime.needs.has_guest;
}

/* Who takes its commands. */
static inline const struct cell *instance_commander(const struct instance *instance)
{
    return instance_has_guest(instance) ? &instance->proxy : &instance->cell;
}
