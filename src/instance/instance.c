#include "instance/instance.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "cell/filter.h"
#include "host/obstacles.h"
#include "host/users.h"
#include "instance/boot.h"
#include "view/recipe_builder.h"

enum {
    BUILD_TIME_US = 60000000,
    DISK_LOOK_US = 100000,
    SET_UP_TIME_US = 600000000, /* for init to answer in, while the clock is stopped */
};

static void drop_network(void *network)
{
    cell_network_drop(network);
}

struct cell_network *instance_start_network(struct arena *arena, struct error *error)
{
    struct privilege privilege;
    if (!privilege_find(&privilege, error))
        return NULL;
    struct cell_network *network = arena_new(arena, struct cell_network);
    cell_network_start(network, !privilege.root);
    arena_defer(arena, drop_network, network);
    return network;
}

struct instance instance_new(struct arena *arena, struct loop *loop)
{
    return (struct instance){arena,
                             loop,
                             .facts.disk = DISK_NONE,
                             .cell = CELL_NONE,
                             .proxy = CELL_NONE,
                             .ends_at_limit = true};
}

static bool make_design(struct instance *instance, const struct cell_spec *spec,
                        struct design *design, struct error *error)
{
    design->spec = *spec;
    if (!runtime_prepare(instance->arena, spec, &instance->facts, &design->runtime, error))
        return false;
    if (instance->notify.notes_leftovers)
        design->runtime.needs.syscall_groups |= SYSCALLS_WATCH_LEFTOVERS;
    return recipe_build(instance->arena, spec, &design->runtime.needs, &instance->facts,
                        &design->recipe, &design->layers, error);
}

static bool start_init(struct instance *instance, const struct cell_limits *limits,
                       struct error *error)
{
    const struct design *design = &instance->design;
    struct cell *cell = &instance->cell;
    if (!cell_start(&design->recipe, instance->network, limits, cell, error))
        return error->kind == ERROR_UNAVAILABLE && obstacles_explain(error);
    return !cell_awaits_maps(&design->recipe) ||
           (users_map_subordinate(&design->spec.resolved.users, cell->pid, error) &&
            (cell_proceed(cell) || fail_errno(error, "cannot start the cell")));
}

/* Where init need not be born under its limits, they are made while it builds. */
static bool start_under_limits(struct instance *instance, const char *name, struct error *error)
{
    const struct cell_settings *settings = &instance->design.recipe.settings;
    struct envelope held = {settings->cpu, settings->memory, .processes = settings->processes};
    struct cell_limits entry = {.cgroup = -1};
    bool limits_follow =
        !settings->awaits_tracer && !limits_come_first(instance->arena, &instance->facts.mounts);
    if ((limits_follow && !start_init(instance, NULL, error)) ||
        !limits_create(instance->arena, name, &held, instance->design.spec.config->require_cgroup,
                       instance->facts.mounts, &instance->limits, &entry, error))
        return false;
    if (!limits_follow)
        return start_init(instance, &entry, error);
    return cell_send_limits(&instance->cell, instance->network, &entry, error) ||
           (error->kind == ERROR_UNAVAILABLE && obstacles_explain(error));
}

bool instance_start(struct instance *instance, const struct cell_spec *spec, const char *name,
                    struct cell_network *network, struct error *error)
{
    instance->network = network ? network : instance_start_network(instance->arena, error);
    return instance->network && host_facts_find(instance->arena, &instance->facts, error) &&
           make_design(instance, spec, &instance->design, error) &&
           start_under_limits(instance, name, error);
}

bool instance_adopt(struct instance *instance, const struct cell_spec *spec)
{
    struct design design;
    if (spec->envelope.on_disk || spec->resolved.image || spec->resolved.snapshot ||
        !make_design(instance, spec, &design, &(struct error){0}) ||
        !recipe_equal(&design.recipe, &instance->design.recipe))
        return false;
    instance->design = design;
    return true;
}

static void on_grace_over(void *context)
{
    struct instance *instance = context;
    cell_stop(&instance->cell);
}

void instance_end(struct instance *instance, enum outcome verdict)
{
    if (instance->helper)
        instance_end(instance->helper, verdict);
    if (instance->verdict == OUTCOME_EXITED)
        instance->verdict = verdict;
    if (instance->ended)
        return;
    instance->ended = true;
    if (instance->cell.root < 0)
        return; /* still being built: no command will be started */
    cell_tell(&instance->cell, (struct request){REQUEST_KILL_ALL});
    loop_at(instance->loop, monotonic_us() + GRACE_US, on_grace_over, instance);
}

static void on_deadline(void *context)
{
    struct instance *instance = context;
    if (!instance->ended)
        instance_end(instance, OUTCOME_WALL_TIME);
}

int64_t instance_time_used_us(const struct instance *instance)
{
    int64_t started_us = instance->clock_started_us;
    return instance->time_used_us + (started_us ? monotonic_us() - started_us : 0);
}

void instance_start_clock(struct instance *instance)
{
    if (instance->clock_started_us || instance->ended)
        return;
    instance->clock_started_us = monotonic_us();
    int64_t due_us = instance->clock_started_us + instance->design.spec.envelope.wall_time_us -
                     instance->time_used_us;
    instance->cell.deadline_us = due_us;
    loop_at(instance->loop, due_us, on_deadline, instance);
}

bool instance_stop_clock(struct instance *instance)
{
    bool ran = instance->clock_started_us;
    instance->time_used_us = instance_time_used_us(instance);
    instance->clock_started_us = 0;
    instance->cell.deadline_us = monotonic_us() + SET_UP_TIME_US;
    loop_remove(instance->loop, on_deadline, instance);
    return ran;
}

static loop_handler on_tick;

void instance_pace_limits(struct instance *instance)
{
    loop_remove(instance->loop, on_tick, instance);
    int64_t period_us = limits_period_us(instance->limits);
    if (instance->facts.disk.folder && period_us > DISK_LOOK_US)
        period_us = DISK_LOOK_US;
    if (!instance->ended)
        loop_at(instance->loop, monotonic_us() + period_us, on_tick, instance);
}

/* A limit that stays passed whoever is killed, as by shared memory, ends the cell after all. */
void instance_limit_passed(struct instance *instance, enum outcome passed)
{
    enum { MOST_STRIKES = 8 };
    if (instance->awaits_culprit && !instance->ended)
        return;
    struct request request = {REQUEST_BLAME,
                              .passed = passed == OUTCOME_MEMORY ? LIMIT_MEMORY : LIMIT_PROCESSES};
    instance->awaits_culprit = !instance->ends_at_limit && !instance->ended &&
                               ++instance->strikes <= MOST_STRIKES &&
                               cell_tell(instance_commander(instance), request);
    if (!instance->awaits_culprit)
        instance_end(instance, passed);
}

/* No kill gives room back, so this ends the cell. */
static void check_the_disk(struct instance *instance)
{
    if (instance->verdict != OUTCOME_EXITED)
        return;
    instance->disk_state = disk_look(&instance->facts.disk);
    if (instance->disk_state != DISK_WITHIN)
        instance_end(instance,
                     instance->disk_state == DISK_PASSED ? OUTCOME_DISK : OUTCOME_CANCELLED);
}

/* Where there is a guest, it is the runtime that has passed the cell's limits. */
void instance_check_limits(struct instance *instance)
{
    enum outcome passed;
    check_the_disk(instance);
    if (limits_hold(instance->limits, &passed)) {
        instance->strikes *= instance->awaits_culprit;
    } else if (passed == OUTCOME_CANCELLED || instance_has_guest(instance)) {
        instance->lost_limits |= passed == OUTCOME_CANCELLED && instance->verdict == OUTCOME_EXITED;
        instance_end(instance, passed);
    } else {
        instance_limit_passed(instance, passed);
    }
}

static void on_tick(void *instance)
{
    instance_check_limits(instance);
    instance_pace_limits(instance);
}

static void start_listening(struct instance *instance)
{
    const struct design *design = &instance->design;
    struct seccomp_notify *notify = &instance->notify;
    notify->loop = instance->loop;
    notify->cell = &instance->cell;
    notify->limits = instance->limits;
    notify->disk = &instance->facts.disk;
    notify->fixed = &design->spec.fixed;
    notify->memory = design->spec.envelope.memory;
    notify->cores = cores_for(design->spec.envelope.cpu);
    notify->view = design->runtime.view;
    seccomp_notify_start(notify);
}

/* If hutch ended the cell meanwhile, the first command's evidence says why. */
static bool boot(struct instance *instance, struct error *error)
{
    return !instance_has_guest(instance) ||
           guest_boot(instance->loop, &instance->design.runtime, &instance->cell, &instance->proxy,
                      error) ||
           instance->verdict == OUTCOME_CANCELLED;
}

static bool await_init(struct cell *cell, struct error *error)
{
    cell->deadline_us = monotonic_us() + BUILD_TIME_US;
    return cell->root >= 0 || cell_await_built(cell, error);
}

bool instance_stand_by(struct instance *instance, struct error *error)
{
    limits_warm_up(instance->limits);
    return await_init(&instance->cell, error);
}

bool instance_await(struct instance *instance, struct error *error)
{
    struct cell *cell = &instance->cell;
    struct design *design = &instance->design;
    bool built = await_init(cell, error);
    struct disk *disk = &instance->facts.disk;
    struct kept_cell kept = {cell->pidfd, cell->proc, instance->network->user};
    bool is_kept = disk_keep(disk, kept, built ? error : &(struct error){0});
    if (!built)
        return obstacles_explain(error);
    if (!is_kept ||
        !layers_open(instance->arena, &design->layers, design->recipe.settings.identity, cell,
                     error) ||
        !limits_attach(instance->limits,
                       (struct limited_cell){cell->proc, disk->folder ? -1 : cell->store,
                                             cell->gauges, &cell->reaped},
                       error))
        return false;
    instance_pace_limits(instance);
    start_listening(instance);
    if (!boot(instance, error))
        return false;
    instance_stop_clock(instance);
    return true;
}

bool instance_write(struct instance *instance, const char *path, struct bytes content,
                    enum open_purpose purpose, struct error *error)
{
    SCOPED_FD file = cell_open(&instance->cell, path, purpose);
    struct stat status;
    if (file >= 0 && (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)))
        return fail_because(error, EINVAL, "cannot write \"%s\": it is not an ordinary file", path);
    if (file >= 0 && fd_write_all(file, content.data, content.size))
        return true;
    int cause = errno;
    return fail_because(error, cause, "cannot write \"%s\": %m%s", path,
                        cause == ENOSPC ? " (raise \"disk\")" : "");
}

void instance_kill(struct instance *instance)
{
    if (instance->is_empty)
        cell_kill(&instance->cell);
    else
        cell_stop(&instance->cell);
}

void instance_stop(struct instance *instance)
{
    loop_handler *const handlers[] = {on_grace_over, on_deadline, on_tick};
    array_each (handler, handlers)
        loop_remove(instance->loop, *handler, instance);
    loop_remove(instance->loop, instance->on_report, instance);
    seccomp_notify_stop(&instance->notify);
    streams_close(&instance->streams);
    instance->ended = true;
    instance_kill(instance);
}

static int unmount_all(void *mounts)
{
    return close(fd_take(mounts));
}

bool instance_destroy(struct instance *instance, enum haste haste, struct error *error)
{
    instance_stop(instance);
    cell_stop(&instance->cell);
    int mounts = fd_take(&instance->cell.mounts);
    layers_close(&instance->design.layers);
    cell_destroy(&instance->cell);
    cell_destroy(&instance->proxy);
    if (instance->network)
        cell_network_drop(instance->network);
    struct errand errand;
    bool is_aside =
        mounts >= 0 && haste == ON_TWO_CORES && errand_start(&errand, unmount_all, &mounts, 0);
    if (!is_aside)
        fd_close(&mounts);
    bool removed = limits_destroy(instance->limits, error);
    instance->limits = NULL;
    if (is_aside)
        errand_await(&errand);
    fd_close(&mounts);
    disk_destroy(&instance->facts.disk);
    return removed;
}
