/* Chooses what enforces a cell's limits, and passes each call on to it. */
#include "limits/limits.h"

#include <sodium.h>

#include "base/loop.h"
#include "limits/delegation.h"
#include "limits/numbers.h"

/* A controller belongs to one version at a time, and a hybrid host keeps memory on v1. */
static bool is_on_v1(struct arena *arena, const struct cgroup_view *view)
{
    return cgroup_locate(arena, view, "memory", &(struct cgroup_place){0});
}

static bool create_cgroup(const struct limits_order *order, struct mounts mounts,
                          struct limits **limits, struct error *error)
{
    struct cgroup_view view = {.mounts = mounts};
    if (!cgroup_view_read(order->arena, &view, error))
        return false;
    return is_on_v1(order->arena, &view) ? cgroup_v1_create(order, &view, limits, error)
                                         : cgroup_v2_create(order, &view, limits, error);
}

bool limits_come_first(struct arena *arena, const struct mounts *mounts)
{
    list_each (mount, mounts)
        if (cgroup_mount_has(arena, mount, "memory"))
            return false;
    return true;
}

void limits_prepare(void)
{
    SCOPED_ARENA(scratch);
    struct cgroup_view view = {0};
    struct error ignored; /* limits_create() meets the same cause, and answers for it */
    const char *folder;
    if (cgroup_view_read(scratch, &view, &ignored) && !is_on_v1(scratch, &view))
        delegation_obtain(scratch, &view, &folder, &ignored);
}

bool limits_create(struct arena *arena, const char *episode, const struct envelope *envelope,
                   bool require_cgroup, struct mounts mounts, struct limits **limits,
                   struct cell_limits *entry, struct error *error)
{
    const struct limits_order order = {arena, episode, envelope, entry};
    if (create_cgroup(&order, mounts, limits, error))
        return true;
    if (error->kind != ERROR_UNAVAILABLE)
        return false;
    if (require_cgroup)
        return fail_within(error, "the config sets require_cgroup, and no cgroup can be made "
                                  "(`hutch doctor` gives the cure)");
    *limits = watchdog_create(&order);
    (*limits)->detail = text_format(arena, "%s", error->message);
    return true;
}

bool limits_attach(struct limits *limits, struct limited_cell cell, struct error *error)
{
    return !limits->enforcer->attach || limits->enforcer->attach(limits, cell, error);
}

void limits_warm_up(struct limits *limits)
{
    enum outcome outcome;
    if (!limits->enforcer->attach) /* or it could not look at a cell yet */
        limits->enforcer->hold(limits, &outcome);
    if (limits->cgroups.count)
        limits_usage(limits);
}

void limits_set_busy(struct limits *limits, bool busy)
{
    limits->commanding = busy;
    limits->rest_us = 0;
}

bool limits_follow_descriptors(const struct limits *limits)
{
    return limits->enforcer->note_sent;
}

void limits_note_sent(struct limits *limits, pid_t thread, int fd)
{
    limits->enforcer->note_sent(limits, thread, fd);
}

void limits_note_lent(struct limits *limits, int fd)
{
    if (limits->enforcer->note_lent)
        limits->enforcer->note_lent(limits, fd);
}

void limits_note_processes(struct limits *limits, int64_t count)
{
    limits->too_many |= count > limits->envelope.processes;
}

/* The period doubles for as long as the cell uses next to no CPU time. A guest never uses none. */
static void pace(struct limits *limits)
{
    enum { IDLE_SHARE = 20 };
    int64_t now_us = monotonic_us(), cpu_us = limits_usage(limits).cpu_time_us;
    bool idle = (cpu_us - limits->held_cpu_us) * IDLE_SHARE < now_us - limits->held_us;
    limits->rest_us = idle ? smaller(2 * limits_period_us(limits), limits->longest_rest_us) : 0;
    limits->held_us = now_us;
    limits->held_cpu_us = cpu_us;
}

bool limits_hold(struct limits *limits, enum outcome *outcome)
{
    bool held = limits->enforcer->hold(limits, outcome);
    if (!limits->commanding)
        pace(limits);
    return held && (!limits->too_many || limit_passed(outcome, OUTCOME_PROCESSES));
}

int64_t limits_period_us(const struct limits *limits)
{
    return larger(limits->period_us, limits->rest_us);
}

struct usage limits_usage(struct limits *limits)
{
    return limits->enforcer->usage(limits);
}

const char *limits_by(const struct limits *limits)
{
    return limits->enforcer->name;
}

const char *limits_detail(const struct limits *limits)
{
    return limits->detail;
}

bool limits_destroy(struct limits *limits, struct error *error)
{
    return !limits || cgroups_remove(&limits->cgroups, error);
}

/* Even to list a crowd is slow, so only some launches do. */
void limits_sweep(struct limits *limits)
{
    enum { ONE_IN = 8 };
    bool also_a_crowd = !randombytes_uniform(ONE_IN);
    list_each (cgroup, &limits->cgroups)
        cgroup_sweep_beside(*cgroup, also_a_crowd);
}
