/* The life of a cell's cgroup. A supervisor locks each one that it makes, and the kernel drops the
 * lock when the supervisor dies; so any later supervisor can tell which are stale, and sweep. */
#include "limits/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "limits/numbers.h"

#define CELL_PREFIX "hutch-cell."

enum { MAKE_ATTEMPTS = 100, REMOVE_ATTEMPTS = 2000, REMOVE_PAUSE_US = 500 };

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Once this holds, the name that `folder` was opened by is still its name, and stays so. */
static bool lock(int folder)
{
    return folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0 &&
           faccessat(folder, "cgroup.procs", F_OK, 0) == 0;
}

/* Until it is locked a new cgroup looks stale, and a sweep may take it: that fails with EEXIST, as
 * a name in use does, and the caller tries another name. */
static int make_locked(int parent, const char *name)
{
    if (mkdirat(parent, name, 0700) != 0)
        return -1;
    SCOPED_FD folder = open_folder(parent, name);
    if (lock(folder))
        return fd_take(&folder);
    int cause = errno;
    unlinkat(parent, name, AT_REMOVEDIR);
    errno = cause == ENOENT || cause == ENODEV || cause == EWOULDBLOCK ? EEXIST : cause;
    return -1;
}

static bool make_named(const struct limits_order *order, struct cgroup *cgroup)
{
    for (int attempt = 0; attempt < MAKE_ATTEMPTS; attempt++) {
        cgroup->name = text_format(order->arena, CELL_PREFIX "%s.%d", order->episode, attempt);
        cgroup->folder = make_locked(cgroup->parent, cgroup->name);
        if (cgroup->folder >= 0 || errno != EEXIST)
            break;
    }
    return cgroup->folder >= 0;
}

/* Anything else is a failure that must not pass for a host without cgroups. */
static bool means_not_ours(int cause)
{
    return cause == EACCES || cause == EPERM || cause == EROFS || cause == ENOENT;
}

bool cgroup_make(const struct limits_order *order, const char *parent_path, struct cgroups *made,
                 struct cgroup **cgroup, struct error *error)
{
    list_each (earlier, made) {
        *cgroup = *earlier;
        if (text_equal((*earlier)->parent_path, parent_path))
            return true;
    }
    struct cgroup *fresh = arena_new(order->arena, struct cgroup);
    fresh->parent_path = parent_path;
    fresh->parent = open_folder(AT_FDCWD, parent_path);
    if (fresh->parent < 0 || !make_named(order, fresh)) {
        fd_close(&fresh->parent);
        return fail(error, means_not_ours(errno) ? ERROR_UNAVAILABLE : ERROR_INTERNAL,
                    "cannot make a cgroup in %s: %m", parent_path);
    }
    arena_keep_fd(order->arena, fresh->parent);
    arena_keep_fd(order->arena, fresh->folder);
    list_push(order->arena, made, fresh);
    *cgroup = fresh;
    return true;
}

/* A process that has been reaped can still be on its way out of the cgroup. */
static bool remove_when_empty(const struct cgroup *cgroup)
{
    for (int attempt = 1; unlinkat(cgroup->parent, cgroup->name, AT_REMOVEDIR) != 0; attempt++) {
        if (errno != EBUSY || attempt == REMOVE_ATTEMPTS)
            return errno == ENOENT;
        usleep(REMOVE_PAUSE_US);
    }
    return true;
}

bool cgroups_remove(struct cgroups *cgroups, struct error *error)
{
    bool removed = true;
    list_each (cgroup, cgroups) {
        if (!remove_when_empty(*cgroup))
            removed = fail_errno(error, "cannot remove the cgroup %s/%s", (*cgroup)->parent_path,
                                 (*cgroup)->name);
    }
    return removed;
}

/* A folder has a link for each child. */
static bool is_crowded(int parent)
{
    enum { CROWD = 64 };
    struct stat status;
    return fstat(parent, &status) == 0 && status.st_nlink > CROWD;
}

/* Stops after a few live cells, so that many of them do not slow a launch. Each sweep starts at
 * another name, and between them they reach all. */
void cgroup_sweep_beside(const struct cgroup *cgroup, bool also_a_crowd)
{
    enum { MOST_LIVE_PROBED = 8 };
    if (!also_a_crowd && is_crowded(cgroup->parent))
        return;
    SCOPED_ARENA(scratch);
    struct strings names = {0};
    lseek(cgroup->parent, 0, SEEK_SET);
    folder_list(scratch, cgroup->parent, &names);
    size_t first = randombytes_random(), live = 0;
    for (size_t step = 0; step < names.count && live < MOST_LIVE_PROBED; step++) {
        const char *name = names.items[(first + step) % names.count];
        if (!text_after(name, CELL_PREFIX) || text_equal(name, cgroup->name))
            continue;
        SCOPED_FD folder = open_folder(cgroup->parent, name);
        /* The kernel refuses while a process is still in it, and a later sweep tries again. */
        if (lock(folder))
            unlinkat(cgroup->parent, name, AT_REMOVEDIR);
        else
            live++;
    }
}

bool cgroup_set(const struct cgroup *cgroup, const char *file, int64_t value, struct error *error)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    if (fd_write_text(cgroup->folder, file, text))
        return true;
    int cause = errno;
    error_set(error, ERROR_INTERNAL, "cannot set %s to %s in a cgroup under %s: %m", file, text,
              cgroup->parent_path);
    errno = cause;
    return false;
}

bool cgroup_set_swap(const struct cgroup *cgroup, const char *file, int64_t value,
                     struct error *error)
{
    struct sysinfo host;
    if (cgroup_set(cgroup, file, value, error))
        return true;
    if (errno != ENOENT)
        return false;
    return (sysinfo(&host) == 0 && host.totalswap == 0) ||
           fail(error, ERROR_UNAVAILABLE, "this host has swap, and its cgroups do not count it");
}

int64_t cgroup_get(const struct cgroup *cgroup, const char *file, const char *key)
{
    char text[512];
    return fd_read_text(cgroup->folder, file, text, sizeof text) ? number_after(text, key, -1) : -1;
}

int64_t cgroup_cpu_quota(double cores)
{
    enum { KERNEL_MINIMUM_US = 1000 };
    return larger((int64_t)(cores * CGROUP_CPU_PERIOD_US + 0.5), KERNEL_MINIMUM_US);
}

bool cgroup_judge(struct limits *limits, int64_t memory_kills, int64_t refused_forks,
                  enum outcome *outcome)
{
    bool killed = memory_kills > limits->memory_kills,
         refused = refused_forks > limits->refused_forks;
    limits->memory_kills = memory_kills;
    limits->refused_forks = refused_forks;
    if (killed || refused)
        return limit_passed(outcome, killed ? OUTCOME_MEMORY : OUTCOME_PROCESSES);
    /* A counter goes when its controller is taken from the cgroup, and the limit goes with it. */
    return (memory_kills >= 0 && refused_forks >= 0) || limit_passed(outcome, OUTCOME_CANCELLED);
}
