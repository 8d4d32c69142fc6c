#include "cell/cell.h"

#include <errno.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "cell/cores.h"
#include "cell/init.h"

static bool fail_to_clone(struct error *error)
{
    if (errno != EPERM && errno != ENOSPC && errno != ENOSYS && errno != EINVAL)
        return fail_errno(error, "cannot start the cell");
    return fail(error, ERROR_UNAVAILABLE, "cannot make namespaces: %m");
}

struct birth {
    struct init init;
    struct cell *cell;
    int users; /* the namespace that it begins in, unless root starts it */
    uint64_t flags;
    int failure;
};

/* No exit signal, so that init is ours to reap even if the caller left SIGCHLD ignored. */
static void clone_init(struct birth *birth)
{
    const struct cell_limits *limits = &birth->init.limits;
    int pidfd = -1;
    struct clone_args arguments = {.flags = birth->flags | CLONE_PIDFD | CLONE_NEWPID,
                                   .pidfd = (uintptr_t)&pidfd};
    if (limits->cgroup >= 0) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (uint64_t)limits->cgroup;
    }
    long pid = syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid == 0) {
        close(birth->cell->requests); /* or init could never see the supervisor's end of it close */
        init_main(birth->init);
    }
    birth->failure = pid < 0 ? errno : 0;
    birth->cell->pidfd = pid < 0 ? -1 : pidfd;
    birth->cell->pid = (pid_t)pid;
}

static int enter_and_clone_init(void *context)
{
    struct birth *birth = context;
    birth->flags = CLONE_PARENT;
    if (setns(birth->users, CLONE_NEWUSER) == 0)
        clone_init(birth);
    else
        birth->failure = errno;
    return 0;
}

/* Root's cell gets its user namespace last, once the mounts that need real privilege are made.
 * Anyone else's begins in the one that its network was made in. The supervisor must not enter that,
 * so a go-between does, while the supervisor waits. Init keeps its copy of the stack. */
static bool give_birth(struct birth *birth)
{
    enum { STACK = 256 << 10 };
    if (birth->init.recipe->settings.identity.started_by_root) {
        clone_init(birth);
    } else {
        birth->failure = ESRCH;
        char *stack = mmap(NULL, STACK, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (stack == MAP_FAILED)
            return false;
        pid_t go_between =
            clone(enter_and_clone_init, stack + STACK, CLONE_VM | CLONE_VFORK | CLONE_FILES, birth);
        if (go_between < 0)
            birth->failure = errno;
        else
            TEMP_FAILURE_RETRY(waitpid(go_between, NULL, __WALL));
        munmap(stack, STACK);
    }
    errno = birth->failure;
    return !birth->failure;
}

static bool make_channel(int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

bool cell_start(const struct recipe *recipe, struct cell_network *network,
                const struct cell_limits *limits, struct cell *cell, struct error *error)
{
    SCOPED_FD requests = -1;
    SCOPED_FD reports = -1;
    if (!make_channel(&cell->requests, &requests) || !make_channel(&cell->reports, &reports))
        return fail_errno(error, "cannot make a socket to the cell");
    if ((limits || network->own_user) && !cell_network_await(network))
        return fail_to_clone(error);
    struct init init = {recipe,
                        limits ? network->net : -1,
                        limits ? *limits : (struct cell_limits){.cgroup = -1},
                        !limits,
                        requests,
                        reports};
    if (!give_birth(&(struct birth){init, cell, network->user}))
        return fail_to_clone(error);
    return (cores_move_aside(cell->pid) &&
            (recipe->settings.awaits_tracer || cell_awaits_maps(recipe) || cell_proceed(cell))) ||
           fail_errno(error, "cannot start the cell");
}

bool cell_send_limits(const struct cell *cell, struct cell_network *network,
                      const struct cell_limits *limits, struct error *error)
{
    if (!cell_network_await(network))
        return fail_to_clone(error);
    int fds[1 + COUNT_OF(limits->tasks)] = {network->net};
    memcpy(fds + 1, limits->tasks, sizeof limits->tasks);
    return (limits->cgroup < 0 &&
            (fd_send(cell->requests, limits, sizeof *limits, fds, 1 + limits->task_count) ||
             errno == EPIPE ||
             errno == ECONNRESET)) || /* init has failed, and its greeting says why */
           fail(error, ERROR_INTERNAL, "cannot put the cell under its limits");
}

bool cell_proceed(const struct cell *cell)
{
    return fd_send(cell->requests, "", 1, NULL, 0);
}

static ssize_t receive(const struct cell *cell, void *message, size_t size, int *fds, size_t count)
{
    struct timespec timeout = time_until(cell->deadline_us);
    struct pollfd polled = {.fd = cell->requests, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(ppoll(&polled, 1, &timeout, NULL)) != 1) {
        shutdown(cell->requests, SHUT_RDWR); /* a late reply must not answer the next request */
        errno = ETIMEDOUT;
        return -1;
    }
    return fd_receive(cell->requests, message, size, fds, count);
}

bool cell_await_built(struct cell *cell, struct error *error)
{
    struct greeting greeting;
    int handles[HANDLE_COUNT];
    ssize_t size = receive(cell, &greeting, sizeof greeting, handles, HANDLE_COUNT);
    /* An init that fails may leave its limits unread. The kernel tells that once, and first. */
    if (size < 0 && errno == ECONNRESET)
        size = receive(cell, &greeting, sizeof greeting, handles, HANDLE_COUNT);
    if (size < 0)
        return fail_errno(error, "cannot build the cell");
    if (size == 0)
        return fail(error, ERROR_INTERNAL, "the cell died while it was built (too little memory?)");
    int *places[HANDLE_COUNT] = {
        [HANDLE_ROOT] = &cell->root,         [HANDLE_STORE] = &cell->store,
        [HANDLE_PROC] = &cell->proc,         [HANDLE_MOUNTS] = &cell->mounts,
        [HANDLE_LISTENER] = &cell->listener, [HANDLE_ORIGINAL] = &cell->original,
        [HANDLE_SHARED] = &cell->shared[0],  &cell->shared[1],
    };
    for (int i = 0; i < GAUGE_COUNT; i++)
        places[HANDLE_GAUGES + i] = &cell->gauges[i];
    for (int i = 0, taken = 0; i < HANDLE_COUNT; i++)
        *places[i] = greeting.handles & 1U << i ? handles[taken++] : -1;
    if (!greeting.built)
        *error = greeting.error;
    return greeting.built;
}

/* Strings travel in a file, because a command line can be larger than any message. */
static bool write_strings(int file, const char *const *strings, size_t count)
{
    struct iovec parts[64];
    for (size_t done = 0; done < count;) {
        size_t size = 0;
        int taken = 0;
        for (; taken < (int)COUNT_OF(parts) && done < count; taken++, done++) {
            parts[taken] = (struct iovec){(void *)strings[done], strlen(strings[done]) + 1};
            size += parts[taken].iov_len;
        }
        errno = EFBIG; /* stands if only a part is written */
        if (writev(file, parts, taken) != (ssize_t)size)
            return false;
    }
    return true;
}

bool cell_spawn(const struct cell *cell, const struct cell_command *command)
{
    SCOPED_FD strings = memfd_create("command", MFD_CLOEXEC);
    struct request request = {
        .kind = REQUEST_SPAWN,
        .command = command->id,
        .spawn = {(uint32_t)command->argument_count, (uint32_t)command->variable_count,
                  command->options},
    };
    struct cell_image image = command->image ? *command->image : (struct cell_image){-1, -1};
    const int *streams = command->streams;
    const int fds[] = {strings, streams[0], streams[1], streams[2], image.memory, image.resumer};
    size_t count = command->options.window.rows ? 1 : COUNT_OF(fds) - (command->image ? 0 : 2);
    return strings >= 0 &&
           write_strings(strings, (const char *[]){command->program, command->folder}, 2) &&
           write_strings(strings, command->arguments, command->argument_count) &&
           write_strings(strings, command->variables, command->variable_count) &&
           fd_send(cell->requests, &request, sizeof request, fds, count);
}

bool cell_tell(const struct cell *cell, struct request request)
{
    return fd_send(cell->requests, &request, sizeof request, NULL, 0);
}

bool cell_read_report(const struct cell *cell, struct report *report, int *fd)
{
    return fd_receive(cell->reports, report, sizeof *report, fd, 1) == sizeof *report;
}

static int ask_for_descriptor(const struct cell *cell, const struct request *request, int attached)
{
    struct reply reply = {.failure = ECONNRESET};
    int fd = -1;
    if (!fd_send(cell->requests, request, sizeof *request, &attached, attached >= 0) ||
        receive(cell, &reply, sizeof reply, &fd, 1) < 0)
        return -1;
    errno = reply.failure;
    return fd;
}

int cell_open(const struct cell *cell, const char *path, enum open_purpose purpose)
{
    SCOPED_FD strings = memfd_create("path", MFD_CLOEXEC);
    if (strings < 0 || !write_strings(strings, &path, 1))
        return -1;
    return ask_for_descriptor(cell, &(struct request){REQUEST_OPEN, .purpose = purpose}, strings);
}

bool cell_make(const struct cell *cell, const char *path, mode_t mode, const char *target)
{
    SCOPED_FD strings = memfd_create("path", MFD_CLOEXEC);
    return strings >= 0 && write_strings(strings, (const char *[]){path, target ?: ""}, 2) &&
           ask_for_descriptor(cell, &(struct request){REQUEST_MAKE, .mode = mode}, strings) < 0 &&
           !errno;
}

int cell_socket(const struct cell *cell, int domain, int type, int protocol)
{
    struct request request = {REQUEST_SOCKET, .socket = {domain, type, protocol}};
    return ask_for_descriptor(cell, &request, -1);
}

void cell_kill(const struct cell *cell)
{
    if (cell->pidfd >= 0)
        syscall(SYS_pidfd_send_signal, cell->pidfd, SIGKILL, NULL, 0);
}

void cell_stop(struct cell *cell)
{
    if (cell->pidfd < 0)
        return;
    siginfo_t ended;
    cell_kill(cell);
    TEMP_FAILURE_RETRY(
        syscall(SYS_waitid, P_PIDFD, cell->pidfd, &ended, WEXITED | __WALL, &cell->reaped));
    fd_close(&cell->pidfd);
}

void cell_destroy(struct cell *cell)
{
    int *handles[] = {&cell->requests, &cell->reports,  &cell->root,      &cell->store,
                      &cell->proc,     &cell->listener, &cell->shared[0], &cell->shared[1],
                      &cell->original, &cell->mounts};
    cell_stop(cell);
    array_each (handle, handles)
        fd_close(*handle);
    array_each (gauge, cell->gauges)
        fd_close(gauge);
}
