/* What the kernel lets this user do. Namespaces and mounts are tried in a child that then exits. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "cli/doctor/checks.h"

/* Returns the errno of the clone or of `attempt`, or 0. */
static int try_in_namespaces(unsigned long namespaces, bool (*attempt)(void))
{
    long child = syscall(SYS_clone, namespaces, NULL, NULL, NULL, NULL);
    if (child == 0)
        _exit(!attempt || attempt() ? 0 : errno);
    int status;
    if (child < 0 || waitpid((pid_t)child, &status, __WALL) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

/* Root makes its mounts with real privilege. */
static int try_mounting(bool (*attempt)(void))
{
    return try_in_namespaces(CLONE_NEWNS | CLONE_NEWPID | (geteuid() ? CLONE_NEWUSER : 0), attempt);
}

static bool make_mounts_private(void)
{
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static bool mount_a_proc(void)
{
    return make_mounts_private() &&
           mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "subset=pid") == 0;
}

static bool sysctl_is(const char *path, const char *value)
{
    char text[32];
    return fd_read_text(AT_FDCWD, path, text, sizeof text) && text_equal(text, value);
}

static bool apparmor_restricts(void)
{
    return sysctl_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
}

static const char *cure_for_user_namespaces(void)
{
    if (sysctl_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return "sudo sysctl -w user.max_user_namespaces=15000 (and keep it in /etc/sysctl.d)";
    if (sysctl_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "sudo sysctl -w kernel.unprivileged_userns_clone=1 (and keep it in /etc/sysctl.d)";
    if (apparmor_restricts())
        return "load hutch's AppArmor profile, as the next check says";
    return "in a container, allow it to make namespaces (docker run --security-opt "
           "seccomp=unconfined); elsewhere, raise the sysctl user.max_user_namespaces";
}

struct finding check_user_namespaces(const struct examination *examination)
{
    int failure = try_in_namespaces(CLONE_NEWUSER, NULL);
    if (failure)
        return (struct finding){
            HEALTH_MISSING,
            text_format(examination->arena, "this user cannot make one: %s", strerror(failure)),
            cure_for_user_namespaces()};
    if (geteuid() == 0 && try_mounting(NULL) != 0)
        return (struct finding){HEALTH_MISSING, "root lacks CAP_SYS_ADMIN here",
                                "run hutch as an ordinary user, or grant that capability"};
    return (struct finding){HEALTH_OK, "this user can make them"};
}

/* The path goes into a profile and a shell command, so only a plain one is written out. */
static const char *cure_for_apparmor(struct arena *arena)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program) || program[strspn(program, plain)])
        return "install hutch in /usr/local, and load the profile in share/hutch/apparmor";
    return text_format(arena,
                       "echo 'abi <abi/4.0>, profile hutch %s flags=(unconfined) { userns, }' | "
                       "sudo tee /etc/apparmor.d/hutch && "
                       "sudo apparmor_parser --replace /etc/apparmor.d/hutch",
                       program);
}

struct finding check_apparmor(const struct examination *examination)
{
    bool mounts = try_mounting(make_mounts_private) == 0;
    if (apparmor_restricts() && !mounts)
        return (struct finding){HEALTH_MISSING, "it lets hutch do nothing in a user namespace",
                                cure_for_apparmor(examination->arena)};
    if (!mounts && try_mounting(NULL) == 0)
        return (struct finding){
            HEALTH_MISSING, "namespaces can be made, but something refuses mounts in them",
            "in a container, lift its profile (docker run --security-opt apparmor=unconfined); "
            "elsewhere, the kernel's log names the security module that refused"};
    return (struct finding){HEALTH_OK, apparmor_restricts()
                                           ? "it restricts user namespaces, but not hutch's"
                                           : "it does not restrict user namespaces"};
}

struct finding check_proc(const struct examination *examination)
{
    if (try_mounting(make_mounts_private) != 0)
        return (struct finding){HEALTH_MISSING, "not tried, since nothing can be mounted",
                                "see the checks above"};
    if (try_mounting(mount_a_proc) != 0)
        return (struct finding){
            HEALTH_MISSING, "parts of this /proc are masked, so the kernel refuses a fresh one",
            "start the container with --security-opt systempaths=unconfined (Docker), "
            "--security-opt unmask=ALL (Podman) or procMount: Unmasked (Kubernetes)"};
    return (struct finding){HEALTH_OK, "each cell gets a fresh one"};
}

struct finding check_landlock(const struct examination *examination)
{
    enum { LEAST_ABI = 2 };
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi >= LEAST_ABI)
        return (struct finding){HEALTH_OK, text_format(examination->arena, "ABI %ld", abi)};
    if (abi < 0 && errno == EOPNOTSUPP)
        return (struct finding){HEALTH_MISSING, "the kernel has it, but it is switched off",
                                "add `landlock` to the lsm= boot option"};
    return (struct finding){HEALTH_MISSING, "the kernel lacks it, or has only its first ABI",
                            "use Linux 6.1 or later, built with CONFIG_SECURITY_LANDLOCK"};
}

/* The kernel checks the flags before it reads the filter, so EFAULT means that it knows them. */
struct finding check_seccomp(const struct examination *examination)
{
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, NULL) < 0 && errno == EFAULT)
        return (struct finding){HEALTH_OK, "filters, with notifications"};
    return (struct finding){HEALTH_MISSING, "the kernel lacks filters with notifications",
                            "use Linux 6.1 or later, built with CONFIG_SECCOMP_FILTER"};
}

struct finding check_core_dumps(const struct examination *examination)
{
    char pattern[2];
    struct rlimit limit = {0};
    fd_read_text(AT_FDCWD, "/proc/sys/kernel/core_pattern", pattern, sizeof pattern);
    getrlimit(RLIMIT_CORE, &limit);
    if (pattern[0] == '@')
        return (struct finding){HEALTH_MISSING, "dumps go to a socket, which no limit prevents",
                                "set the sysctl kernel.core_pattern to a file name or a pipe"};
    if (pattern[0] == '|' && limit.rlim_max == 0 && geteuid() != 0)
        return (struct finding){
            HEALTH_MISSING, "dumps go to a handler, and a hard limit of 0 does not stop that",
            "leave the hard limit above 0: use `ulimit -Sc 0` in place of `ulimit -c 0`"};
    return (struct finding){HEALTH_OK, pattern[0] == '|' ? "none from a cell reaches the handler"
                                                         : "a cell writes none"};
}
