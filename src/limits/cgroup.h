/* Cgroups of either version: finding hutch's own, and the life of one that is made for a cell. */
#pragma once

#include "limits/enforcer.h"

enum {
    CGROUP_POLL_US = 50000,
    CGROUP_REST_US = 1000000,      /* the kernel holds the limits meanwhile */
    CGROUP_CPU_PERIOD_US = 100000, /* the kernel's default */
};

struct cgroup_view {
    struct strings memberships; /* the lines of /proc/self/cgroup */
    struct mounts mounts;
};

struct cgroup_place {
    const char *mount;  /* where the hierarchy is mounted */
    const char *folder; /* this process's cgroup, at or below `mount` */
};

/* The controller "" stands for cgroup v2. */
bool cgroup_mount_has(struct arena *arena, const struct mount *mount, const char *controller);
/* Reads the mount table too, unless the view has it already. */
bool cgroup_view_read(struct arena *arena, struct cgroup_view *view, struct error *error);
/* `controller` names a v1 hierarchy, and "" the v2 one. Pure. */
bool cgroup_locate(struct arena *arena, const struct cgroup_view *view, const char *controller,
                   struct cgroup_place *place);

/* A cell's cgroup. Its supervisor holds a lock on `folder`, which tells it from a stale one. */
struct cgroup {
    const char *parent_path, *name;
    int parent, folder;
};

/* Adds a fresh cgroup under `parent_path` to `made`, unless `made` has one there already. */
bool cgroup_make(const struct limits_order *order, const char *parent_path, struct cgroups *made,
                 struct cgroup **cgroup, struct error *error);
bool cgroups_remove(struct cgroups *cgroups, struct error *error);
void cgroup_sweep_beside(const struct cgroup *cgroup, bool also_a_crowd);

/* Keeps errno. */
bool cgroup_set(const struct cgroup *cgroup, const char *file, int64_t value, struct error *error);
/* As cgroup_set(), but a kernel that has no swap need not have the file. */
bool cgroup_set_swap(const struct cgroup *cgroup, const char *file, int64_t value,
                     struct error *error);
/* The number after `key` in a file, or with "" the file's only number; -1 if it cannot be read. */
int64_t cgroup_get(const struct cgroup *cgroup, const char *file, const char *key);

/* Microseconds of each CGROUP_CPU_PERIOD_US. */
int64_t cgroup_cpu_quota(double cores);
/* Turns the counts of memory kills and of refused forks into limits_hold()'s answer. */
bool cgroup_judge(struct limits *limits, int64_t memory_kills, int64_t refused_forks,
                  enum outcome *outcome);
