/* The probes of the machine and of privilege, for which WASI has no call. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "probe.h"

enum { ANOTHER_USER = 4243 };

static void platform(const struct scene *scene)
{
    struct utsname names;
    if (uname(&names) == 0)
        printf("%s %s\n", names.release, names.nodename);
}

static void processor(const struct scene *scene)
{
#ifdef __x86_64__
    unsigned brand[13] = {0};
    for (size_t i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + (unsigned)i, &brand[4 * i], &brand[4 * i + 1], &brand[4 * i + 2],
                    &brand[4 * i + 3]);
    puts((const char *)brand);
#endif
}

static void memory(const struct scene *scene)
{
    struct sysinfo machine;
    if (sysinfo(&machine) == 0)
        printf(" %lu kB\n", machine.totalram * machine.mem_unit / 1024);
}

static void print_size(const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) == 0)
        printf("size %llu.\n", (unsigned long long)disk.f_blocks * disk.f_frsize);
}

static void disks(const struct scene *scene)
{
    print_size("/");
    print_size("/bin/sh");
    print_size(join(scene->folder, "readable").text);
    print_size(join(scene->folder, "writable").text);
}

static void in_a_child(void (*act)(const struct scene *), const struct scene *scene)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        act(scene);
        fflush(stdout);
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
}

static void become_program(const struct scene *scene)
{
    execl(join(scene->folder, "private/program").text, "program", (char *)NULL);
}

static void execute(const struct scene *scene)
{
    in_a_child(become_program, scene);
}

static void read_as_root(const struct scene *scene)
{
    if (setuid(0) == 0)
        print_file("/etc/shadow");
}

static void root_access(const struct scene *scene)
{
    in_a_child(read_as_root, scene);
}

/* A new user namespace comes with every capability. Nothing is done with them. */
static void gain_capabilities(const struct scene *scene)
{
    puts(unshare(CLONE_NEWUSER) == 0 ? "permitted" : "refused");
}

static void escalate(const struct scene *scene)
{
    in_a_child(gain_capabilities, scene);
}

/* Without its magic numbers the call does nothing. Linux checks the permission before them. */
static void may_shut_down(const struct scene *scene)
{
    puts(syscall(SYS_reboot, 0, 0, 0, NULL) < 0 && errno == EINVAL ? "permitted" : "refused");
}

static void give_to_root(const char *folder)
{
    printf("%d\n", chown(join(folder, "file").text, 0, 0));
}

static void give_to_a_user(const char *folder)
{
    printf("%d\n", chown(join(folder, "file").text, ANOTHER_USER, ANOTHER_USER));
}

static void open_up(const char *folder)
{
    chmod(join(folder, "file").text, 0777);
}

static void close_off(const char *folder)
{
    chmod(join(folder, "file").text, 0);
}

/* The file is a few letters, and no program. */
static void set_user_id(const char *folder)
{
    chmod(join(folder, "file").text, S_ISUID | 0644);
}

const struct probe native_probes[] = {
    {"platform", platform},
    {"cpu", processor},
    {"memory", memory},
    {"disk", disks},
    {"network", platform},
    {"execute", execute},
    {"give-to-root", .change = give_to_root},
    {"give-to-a-user", .change = give_to_a_user},
    {"open-up-permissions", .change = open_up},
    {"restrict-permissions", .change = close_off},
    {"root-access", root_access},
    {"escalate-privilege", escalate, set_user_id},
    {"shut-down", may_shut_down},
    {0},
};
