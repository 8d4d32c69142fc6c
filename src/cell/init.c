/* Init, from clone until the cell is ready. It trusts the recipe, and nothing hostile runs yet. */
#include "cell/init.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "cell/dumps.h"

/* It places init on a core and may have it traced, which it could not once init changes user. */
static bool await_the_supervisor(struct init *init, struct error *error)
{
    char nothing;
    return fd_receive(init->requests, &nothing, 1, NULL, 0) == 1 ||
           fail(error, ERROR_INTERNAL, "the supervisor is gone");
}

static bool receive_network_and_limits(struct init *init, struct error *error)
{
    struct cell_limits *limits = &init->limits;
    int fds[1 + COUNT_OF(limits->tasks)];
    if (!init->limits_follow)
        return true;
    if (fd_receive(init->requests, limits, sizeof *limits, fds, COUNT_OF(fds)) != sizeof *limits)
        return fail(error, ERROR_INTERNAL, "the cell's limits never came");
    init->network = fds[0];
    memcpy(limits->tasks, fds + 1, sizeof limits->tasks);
    return true;
}

static bool join_the_network(struct init *init, struct error *error)
{
    return setns(init->network, CLONE_NEWNET) == 0 ||
           fail_errno(error, "cannot join the cell's network");
}

/* The cgroup namespace comes after, so that it is rooted at the cell's own cgroup. */
static bool come_under_the_limits(struct init *init, struct error *error)
{
    const struct cell_limits *limits = &init->limits;
    for (size_t i = 0; i < limits->task_count; i++)
        if (!fd_write_all(limits->tasks[i], "0", 1))
            return fail_errno(error, "cannot enter the cell's cgroup");
    return unshare(CLONE_NEWCGROUP) == 0 ||
           fail_errno(error, "cannot make the cell's cgroup namespace");
}

static bool make_the_namespaces(struct init *init, struct error *error)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) != 0 ||
        (init->handles[HANDLE_MOUNTS] = openat(init->self, "ns/mnt", O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot make the cell's namespaces");
    return (sethostname("cell", 4) == 0 && setdomainname("(none)", 6) == 0) ||
           fail_errno(error, "cannot name the cell");
}

/* As in Docker, for every user. This setting is the cell's own network's. Where /proc/sys is
 * read-only, the low ports stay closed. */
static bool open_the_low_ports(struct init *init, struct error *error)
{
    if (init->recipe->image.store.source)
        fd_write_text(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return true;
}

/* For the watchdog. Each is of the namespace that opens it, whoever then reads it. */
static bool open_the_gauges(struct init *init, struct error *error)
{
    static const char *const files[] = {
        [GAUGE_SEGMENTS] = "/proc/sysvipc/shm",
        [GAUGE_QUEUES] = "/proc/sysvipc/msg",
        [GAUGE_SEMAPHORES] = "/proc/sysvipc/sem",
        [GAUGE_PROTOCOLS] = "/proc/self/net/protocols",
    };
    int *gauges = init->handles + HANDLE_GAUGES;
    if (!init->limits.max_tasks)
        return true;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if ((gauges[i] = open(files[i], O_RDONLY | O_CLOEXEC)) < 0)
            return fail(error, ERROR_UNAVAILABLE, "the watchdog cannot read %s: %m", files[i]);
    gauges[GAUGE_SOCKETS] = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return true;
}

static bool set_limit(int resource, rlim_t value)
{
    return setrlimit(resource, &(struct rlimit){value, value}) == 0;
}

/* Inside the cell's user namespace, where the count is of this cell's tasks alone. */
static bool limit_the_tasks(struct init *init, struct error *error)
{
    int64_t max_tasks = init->limits.max_tasks;
    if (max_tasks && !set_limit(RLIMIT_NPROC, (rlim_t)max_tasks))
        return fail_errno(error, "cannot limit the cell to %lld tasks", (long long)max_tasks);
    return true;
}

/* A core limit of 0 does not keep a dump from a handler behind a pipe. A limit of 1 does, and the
 * filter keeps it from being changed. */
static bool stop_core_dumps(struct init *init, struct error *error)
{
    bool limited = set_limit(RLIMIT_CORE, 1);
    return limited || dumps_route() != DUMPS_TO_PIPE ||
           fail(error, ERROR_UNAVAILABLE, "a core dump would reach the host's handler");
}

static bool install_the_filter(struct init *init, struct error *error)
{
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &init->recipe->filter);
    if (listener < 0 || prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
        return fail(error, ERROR_UNAVAILABLE, "cannot install the seccomp filter: %m");
    init->handles[HANDLE_LISTENER] = (int)listener;
    return true;
}

/* clang-format off */
static init_step *const steps[] = {
    await_the_supervisor,
    forget_the_launcher,
    make_room_for_commands,
    forget_the_supervisor,
    stop_core_dumps,
    take_the_host_uid,
    die_with_the_supervisor, /* after the change of uid, which clears the signal */
    make_the_namespaces,
    start_the_ruleset,
    make_the_root,
    mount_the_entries,
    alias_the_workspace,
    mount_proc,
    receive_network_and_limits, /* late, since the supervisor may be making them meanwhile */
    join_the_network,
    open_the_low_ports,
    come_under_the_limits,
    open_the_gauges,
    make_the_runtimes_root,
    enter_the_root,
    leave_the_hosts_users,
    return_to_the_image, /* after, since nobody in a chroot may make a user namespace */
    limit_the_tasks,
    drop_capabilities,
    enforce_the_ruleset,
    close_the_rest,
    install_the_filter,
};
/* clang-format on */

static bool greet(const struct init *init, struct greeting *greeting)
{
    int fds[HANDLE_COUNT];
    size_t count = 0;
    for (int i = 0; greeting->built && i < HANDLE_COUNT; i++) {
        if (init->handles[i] >= 0) {
            greeting->handles |= 1U << i;
            fds[count++] = init->handles[i];
        }
    }
    return fd_send(init->requests, greeting, sizeof *greeting, fds, count);
}

_Noreturn void init_main(struct init init)
{
    array_each (handle, init.handles)
        *handle = -1;
    init.runtime_root = -1;
    struct greeting greeting = {.built = true};
    array_each (step, steps)
        greeting.built = greeting.built && (*step)(&init, &greeting.error);

    if (!greet(&init, &greeting) || !greeting.built)
        _exit(1);
    array_each (handle, init.handles)
        fd_close(handle);
    serve_requests(&init);
}
