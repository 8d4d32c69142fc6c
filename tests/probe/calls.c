/* System calls that a cell must not reach. Most have arguments that the kernel itself rejects, so
 * that its answer (EINVAL, EBADF, EFAULT) tells an open door from the filter's. */
#include "probe.h"

#include <linux/keyctl.h>
#include <linux/landlock.h>
#include <linux/netlink.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arena.h"

#define HIGH_HALF (1L << 32) /* which the kernel drops from a 32-bit argument */
#define KEY_NAME "hutch-probe"

static const struct {
    const char *name;
    long number, arguments[5];
} calls[] = {
    {"io_uring_setup", SYS_io_uring_setup},
    {"io_uring_enter", SYS_io_uring_enter, {-1}},
    {"bpf", SYS_bpf, {-1}},
    {"perf_event_open", SYS_perf_event_open, {0, 0, -1, -1, -1}},
    {"userfaultfd", SYS_userfaultfd, {-1}},
    {"keyctl", SYS_keyctl, {-1}},
    {"add_key", SYS_add_key},
    {"request_key", SYS_request_key},
    {"mount", SYS_mount},
    {"umount2", SYS_umount2, {0, -1}},
    {"open_tree", SYS_open_tree, {-1}},
    {"mount_setattr", SYS_mount_setattr, {-1, 0, -1}},
    {"chroot", SYS_chroot},
    {"setns", SYS_setns, {-1}},
    {"unshare", SYS_unshare, {CLONE_NEWUSER}},
    {"clone-user", SYS_clone, {CLONE_NEWUSER | CLONE_FS}},
    {"clone3", SYS_clone3},
    {"name_to_handle_at", SYS_name_to_handle_at, {-1}},
    {"open_by_handle_at", SYS_open_by_handle_at, {-1}},
    {"ptrace", SYS_ptrace, {-1, -1}},
    {"process_vm_readv", SYS_process_vm_readv},
    {"TIOCSTI", SYS_ioctl, {-1, TIOCSTI}},
    {"TIOCSTI-high", SYS_ioctl, {-1, TIOCSTI | HIGH_HALF}},
    {"TIOCLINUX", SYS_ioctl, {-1, TIOCLINUX}},
    {"AF_VSOCK", SYS_socket, {AF_VSOCK, -1}},
    {"AF_VSOCK-high", SYS_socket, {AF_VSOCK | HIGH_HALF, -1}},
    {"AF_PACKET", SYS_socket, {AF_PACKET, -1}},
    {"AF_ALG", SYS_socket, {AF_ALG, -1}},
    {"AF_TIPC-pair", SYS_socketpair, {AF_TIPC, -1}},
    {"NETLINK_NETFILTER", SYS_socket, {AF_NETLINK, -1, NETLINK_NETFILTER}},
    {"AF_UNIX", SYS_socket, {AF_UNIX, SOCK_STREAM}},
    {"unknown", 1000},
#ifdef __x86_64__
    {"x32", __X32_SYSCALL_BIT | SYS_getpid},
#endif
};

/* getpid by the 32-bit entry, where its number is that of writev. */
static long call_as_i386(void)
{
    long result = -1;
#ifdef __x86_64__
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(20) : "r8", "r9", "r10", "r11", "memory");
#endif
    return (int)result;
}

int try_call(char **words)
{
    if (strcmp(words[0], "i386") == 0)
        return report(call_as_i386());
    if (strcmp(words[0], "find-key") == 0)
        return report(
            syscall(SYS_keyctl, KEYCTL_SEARCH, KEY_SPEC_SESSION_KEYRING, "user", KEY_NAME, 0));
    array_each (call, calls) {
        const long *with = call->arguments;
        if (strcmp(words[0], call->name) == 0)
            return report(syscall(call->number, with[0], with[1], with[2], with[3], with[4], 0));
    }
    return 2;
}

int with_key(char **words)
{
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 ||
        syscall(SYS_add_key, "user", KEY_NAME, "made up", 7, KEY_SPEC_SESSION_KEYRING) < 0)
        return report(-1);
    return report(execv(words[0], words));
}

int without_mounts(char **words)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_BLOCK};
    long ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) != 0)
        return report(-1);
    return report(execv(words[0], words));
}
