#include "instance/command.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/fd.h"

enum { CPU_LOOK_US = 20000 };

static void tell_init(const struct command *command, struct request request)
{
    request.command = command->id;
    if (command->instance)
        cell_tell(instance_commander(command->instance), request);
}

void command_signal(struct command *command, int signal)
{
    tell_init(command, (struct request){REQUEST_SIGNAL, .signal = signal});
}

void command_resize(struct command *command, struct window window)
{
    tell_init(command, (struct request){REQUEST_RESIZE, .window = window});
}

void command_interrupt(struct command *command, enum outcome why)
{
    if (command->done || command->interrupted != OUTCOME_EXITED)
        return;
    command->interrupted = why;
    if (command->step)
        command_interrupt(command->step, why);
    command_signal(command, SIGKILL);
}

void command_conclude(struct command *command, int status)
{
    command->done = true;
    command->outcome = command->interrupted != OUTCOME_EXITED ? command->interrupted
                       : WIFSIGNALED(status)                  ? OUTCOME_SIGNALED
                                                              : OUTCOME_EXITED;
    command->exit_code = command->outcome == OUTCOME_EXITED     ? WEXITSTATUS(status)
                         : command->outcome == OUTCOME_SIGNALED ? 128 + WTERMSIG(status)
                                                                : EXIT_CODE_ENDED;
}

/* The cell's counter misses nothing, and serves while the command is alone. A guest's own count
 * runs on while the host gives the processor to others. */
static int64_t cpu_time_us(const struct command *command)
{
    const struct instance *instance = command->instance;
    int64_t reported_us = MAX(command->report.cpu_time_us, 0);
    if (command->has_company)
        return reported_us;
    int64_t counted_us = limits_usage(instance->limits).cpu_time_us - command->cpu_before_us;
    return instance_has_guest(instance) ? counted_us : MAX(counted_us, reported_us);
}

static void hold_to_cpu_time(struct command *command)
{
    if (command->cpu_limit_us > 0 && cpu_time_us(command) > command->cpu_limit_us)
        command_interrupt(command, OUTCOME_CPU_TIME);
}

static void on_cpu_look(void *context)
{
    struct command *command = context;
    hold_to_cpu_time(command);
    if (!command->has_company)
        loop_at(command->instance->loop, monotonic_us() + CPU_LOOK_US, on_cpu_look, command);
}

static void on_timeout(void *command)
{
    command_interrupt(command, OUTCOME_WALL_TIME);
}

/* A guest is not asked to stop. Init kills and reaps its runtime, which the watchdog counts on. */
static void stop_the_guest(struct instance *instance)
{
    if (cell_tell(&instance->cell, (struct request){REQUEST_KILL_ALL}))
        poll(&(struct pollfd){instance->cell.reports, POLLIN}, 1, GRACE_US / 1000);
    cell_stop(&instance->cell);
}

/* A cell's only command is measured from outside, as the whole cell. */
static struct usage usage_of(const struct command *command)
{
    const struct instance *instance = command->instance;
    int64_t peak = MIN(command->report.peak_memory_bytes, instance->design.spec.envelope.memory);
    if (command->last && command->id == 1) { /* which the watchdog may have had no time to see */
        struct usage whole = limits_usage(instance->limits);
        return (struct usage){whole.cpu_time_us, whole.peak_memory_bytes ?: MAX(peak, 0)};
    }
    return (struct usage){cpu_time_us(command), MAX(peak, 0)};
}

static void take_the_end(struct command *command, struct report report)
{
    struct instance *instance = command->instance;
    command->is_reported = true;
    command->report = report;
    command->wall_time_us = monotonic_us() - command->started_us + command->earlier_us;
    instance->has_company = report.has_company;
    instance->ended |= command->last;
    instance->is_empty |= command->last && !instance_has_guest(instance);
    loop_remove(instance->loop, on_timeout, command);
    loop_remove(instance->loop, on_cpu_look, command);
    limits_note_processes(instance->limits, report.left_behind);
    if (!instance_has_guest(instance))
        instance_check_limits(instance);
    hold_to_cpu_time(command);
    if (instance->ended && instance_has_guest(instance))
        stop_the_guest(instance);
    if (instance_has_guest(instance))
        instance_check_limits(instance);
    streams_finish(command->arena, command->streams);
    command->streams = NULL;
}

static void finish(struct command *command)
{
    const struct report *report = &command->report;
    int64_t preamble = (int64_t)command->wiring.preamble.size;
    command->bytes_read = MAX(report->bytes_read, preamble) - preamble;
    command->bytes_written = MAX(report->bytes_written, 0);
    command->unstarted = report->start_failure;
    command->usage = usage_add(command->usage, usage_of(command));
    if (command->instance->verdict != OUTCOME_EXITED)
        command->interrupted = command->instance->verdict;
    command_conclude(command, report->status);
    command->instance = NULL;
}

/* One that has ended may yet turn out to be the culprit. */
static void finish_the_reported(struct instance *instance)
{
    for (struct command **link = &instance->commands, *command; (command = *link);) {
        if (command->is_reported && (!instance->awaits_culprit || instance->ended)) {
            *link = command->older;
            finish(command);
        } else {
            link = &command->older;
        }
    }
    if (!instance->commands)
        limits_set_busy(instance->limits, false);
}

static enum outcome outcome_of(enum limit passed)
{
    return passed == LIMIT_MEMORY ? OUTCOME_MEMORY : OUTCOME_PROCESSES;
}

/* A guest's reports are hostile, and may name any command at any time. */
static void take_report(struct command *command, struct report report, int *fd)
{
    if (report.kind == REPORT_CULPRIT && command->interrupted == OUTCOME_EXITED)
        command->interrupted = outcome_of(report.passed);
    if (command->is_reported)
        return;
    if (report.kind == REPORT_END)
        take_the_end(command, report);
    else if (report.kind == REPORT_DRAIN)
        streams_hurry(command->streams);
    else if (report.kind == REPORT_TERMINAL && command->wiring.window.rows && *fd >= 0 &&
             !streams_have_terminal(command->streams))
        streams_attach_terminal(command->streams, fd_take(fd));
}

/* Init was killed: by hutch, by the kernel for memory, or by a fault. */
static void lose_the_commands(struct instance *instance)
{
    loop_remove(instance->loop, instance->on_report, instance);
    cell_stop(&instance->cell);
    instance->lost_init = !instance->ended;
    instance->ended = true;
    for (struct command *command = instance->commands; command; command = command->older)
        if (!command->is_reported)
            take_the_end(command, (struct report){.status = SIGKILL});
}

static void on_report(void *context)
{
    struct instance *instance = context;
    struct report report;
    SCOPED_FD fd = -1;
    if (!cell_read_report(instance_commander(instance), &report, &fd) ||
        report.kind == REPORT_GONE) {
        lose_the_commands(instance);
    } else if (report.kind == REPORT_LIMIT) {
        instance_limit_passed(instance, outcome_of(report.passed));
    } else {
        for (struct command *command = instance->commands; command; command = command->older)
            if (command->id == report.command)
                take_report(command, report, &fd);
        if (report.kind == REPORT_CULPRIT) {
            instance_check_limits(instance); /* what it did while it was dying is not news */
            instance->awaits_culprit = false;
        }
    }
    finish_the_reported(instance);
}

/* Returns the errno of a failure of hutch's own. If init is gone, its missing report tells that. */
static int send_to_init(struct instance *instance, const struct cell_command *request)
{
    if (!instance->ended && cell_spawn(instance_commander(instance), request))
        return 0;
    int cause = instance->ended || errno == EPIPE || errno == ECONNRESET ? 0 : errno;
    cell_stop(&instance->cell);
    return cause;
}

/* A runtime's threads are in the command's own process only where there is no guest. */
static struct spawn_options options_of(const struct instance *instance,
                                       const struct command *command)
{
    const struct envelope *envelope = &instance->design.spec.envelope;
    struct rlimits rlimits = {command->stack ?: envelope->stack,
                              instance_has_guest(instance)
                                  ? envelope->processes + SPARE_TASKS
                                  : instance->design.recipe.settings.rlimits.tasks};
    return (struct spawn_options){command->last,          command->sweeps, command->wiring.merged,
                                  command->wiring.window, rlimits,         command->has_company,
                                  command->cpu_limit_us};
}

static bool spawn(struct instance *instance, struct command *command, struct error *error)
{
    const struct launch *launch = &command->launch;
    struct cell_command request = {
        launch->program,
        launch->folder,
        launch->arguments.items,
        launch->arguments.count,
        launch->environment.items,
        launch->environment.count,
        .streams = {-1, -1, -1},
        .image = command->image,
        .options = options_of(instance, command),
        .id = command->id,
    };
    const struct identity *identity = &instance->design.recipe.settings.identity;
    request.options.changes_user = identity->first_uid;
    request.options.user = command->user ? *command->user : identity->user;
    uid_t owner =
        host_owner(identity, identity->started_by_root ? request.options.user.uid : 0, 0).uid;
    bool opened = streams_open(instance->loop, &command->wiring, command->captures, owner,
                               &instance->streams, request.streams, error);
    command->streams = instance->streams;
    limits_note_lent(instance->limits, request.streams[0]);
    if (command->image)
        limits_note_lent(instance->limits, command->image->memory);
    command->unsent = opened ? send_to_init(instance, &request) : 0;
    array_each (stream, request.streams)
        fd_close(stream);
    return opened;
}

/* Returns how many there are. */
static size_t join_the_others(struct instance *instance, struct command *command)
{
    size_t count = 0;
    for (struct command *other = instance->commands; other; other = other->older, count++)
        other->has_company = true;
    command->has_company = count || instance->has_company;
    return count;
}

static void watch(struct instance *instance, struct command *command)
{
    struct loop *loop = instance->loop;
    instance->on_report = on_report;
    loop_remove(loop, on_report, instance);
    loop_watch(loop, instance_commander(instance)->reports, POLLIN, on_report, instance);
    command->instance = instance;
    command->older = instance->commands;
    instance->commands = command;
    instance->ends_at_limit = command->last;
    limits_set_busy(instance->limits, true);
    instance_pace_limits(instance); /* an idle cell's next look may be far off */
    if (command->cpu_limit_us > 0)
        loop_at(loop, monotonic_us() + CPU_LOOK_US, on_cpu_look, command);
    if (command->timeout_us)
        loop_at(loop, command->started_us + command->timeout_us, on_timeout, command);
}

bool command_start(struct arena *arena, struct instance *instance, struct command *command,
                   struct error *error)
{
    if (join_the_others(instance, command) == MOST_COMMANDS)
        return fail(error, ERROR_REFUSED,
                    "command: %d are running already (wait for one, or kill it)", MOST_COMMANDS);
    instance_start_clock(instance);
    command->arena = arena;
    command->id = ++instance->latest_id;
    command->cpu_limit_us = command->cpu_limit_us ?: instance->design.spec.envelope.cpu_time_us;
    if (command->cpu_limit_us > 0 &&
        command->id == 1) /* the watchdog's count is of its last look */
        instance_check_limits(instance);
    if (command->cpu_limit_us > 0 || !command->last || command->id > 1)
        command->cpu_before_us = limits_usage(instance->limits).cpu_time_us;
    command->started_us = monotonic_us();
    if (!spawn(instance, command, error))
        return false;
    watch(instance, command);
    while (command->wiring.window.rows && command->streams &&
           !streams_have_terminal(command->streams))
        loop_turn(instance->loop);
    return true;
}

static bool fail_to_start(const struct command *command, struct error *error)
{
    int cause = command->unstarted;
    const char *hint = cause == ENOENT ? " (it, its interpreter or its folder is not in the cell)"
                       : cause == EACCES
                           ? " (is it executable? of `files`, only the task's own command is)"
                       : cause == ENOEXEC ? " (a script needs a first line such as #!/bin/sh)"
                                          : "";
    return fail_because(error, cause, "command: cannot run \"%s\": %s%s", command->launch.program,
                        strerror(cause), hint);
}

bool command_check(const struct instance *instance, const struct command *command,
                   struct error *error)
{
    if (command->unsent)
        return fail(error, ERROR_INTERNAL, "cannot give the cell its command: %s",
                    strerror(command->unsent));
    if (instance->disk_state == DISK_HOST_FULL)
        return fail(error, ERROR_UNAVAILABLE,
                    "ended the cell, since the host's \"%s\" is nearly full",
                    instance->facts.disk.folder);
    if (instance->disk_state == DISK_UNWATCHED)
        return fail(error, ERROR_INTERNAL, "ended the cell, since the keeper of its disk died");
    if (instance->lost_limits)
        return fail(error, ERROR_INTERNAL,
                    "ended the cell, since its limits can no longer be read (was a controller "
                    "taken from its cgroup?)");
    if (instance->verdict != OUTCOME_EXITED)
        return true;
    if (instance->lost_init)
        return fail(error, ERROR_INTERNAL, "the cell's %s died (was it killed from the host?)",
                    instance_has_guest(instance) ? "guest" : "init");
    return !command->unstarted || command->interrupted != OUTCOME_EXITED ||
           fail_to_start(command, error);
}

bool command_run(struct arena *arena, struct instance *instance, struct command *command,
                 struct error *error)
{
    if (!command_start(arena, instance, command, error))
        return false;
    while (!command->done)
        loop_turn(instance->loop);
    return command_check(instance, command, error);
}
