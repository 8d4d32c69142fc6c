/* A fresh /proc, in which init is invisible and the host's own files are absent or covered. */
#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "cell/init.h"

/* Each says only what a system call or an instruction tells any process anyway. */
static const char *const harmless[] = {"filesystems", "uptime"};

static bool needs_no_cover(const char *name, mode_t mode)
{
    array_each (shown, harmless)
        if (text_equal(*shown, name))
            return true;
    return S_ISLNK(mode) || !(mode & (S_IROTH | S_IWUSR));
}

/* From inside the folder that /proc is mounted on, which holds the files to show instead. No path
 * here is the candidate's, and mount() does in one call what takes three by descriptor. */
static bool cover(const char *name, const char *source)
{
    char path[sizeof "../proc/" + NAME_MAX];
    snprintf(path, sizeof path, "../proc/%s", name);
    return mount(source, path, NULL, MS_BIND, NULL) == 0;
}

static bool is_described(const struct recipe *recipe, const char *name)
{
    list_each (entry, &recipe->entries)
        if (entry->kind == ENTRY_TEXT && text_equal(text_after(entry->path, "/proc/") ?: "", name))
            return true;
    return false;
}

/* Whatever a kernel adds to /proc is covered too: only what is listed above shows. */
static bool cover_entry(void *context, const char *name)
{
    const struct init *init = context;
    struct stat status;
    if (isdigit((unsigned char)name[0]))
        return true;
    if (fstatat(init->handles[HANDLE_PROC], name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    if (needs_no_cover(name, status.st_mode))
        return true;
    const char *blank = S_ISDIR(status.st_mode) ? "no-folder" : "no-file";
    return cover(name, is_described(init->recipe, name) ? name : blank);
}

/* The covers are read-only, and the processes' own folders are not. */
static bool cover_the_hosts_files(struct init *init)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    int proc = init->handles[HANDLE_PROC];
    SCOPED_FD listing = openat(proc, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return listing >= 0 && mkdir("no-folder", 0555) == 0 &&
           mknod("no-file", S_IFREG | 0444, 0) == 0 && fd_each_name(listing, cover_entry, init) &&
           mount_setattr(proc, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only, sizeof read_only) ==
               0 &&
           mount_setattr(proc, "", AT_EMPTY_PATH, &writable, sizeof writable) == 0;
}

/* An image's root is writable, and what Landlock allows in a folder it allows in all below. */
static bool make_read_only(int proc)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(proc, "", AT_EMPTY_PATH, &read_only, sizeof read_only) == 0;
}

bool mount_proc(struct init *init, struct error *error)
{
    enum proc_view view = init->recipe->settings.proc;
    const char *options[] = {"hidepid", "ptraceable", view == PROC_PROCESSES ? "subset" : NULL,
                             "pid", NULL};
    int proc = init->handles[HANDLE_PROC] =
        mount_new("proc", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    if (proc < 0)
        return fail(error, ERROR_UNAVAILABLE,
                    "cannot mount a fresh /proc: %m (parts of this one are masked, as in a "
                    "container: start that with --security-opt systempaths=unconfined)");
    /* Through /proc/PID/mem, a program's arguments could be changed after they have been judged. */
    enum access access = init->recipe->settings.awaits_tracer ? ACCESS_READ : ACCESS_WRITE;
    int root = init->handles[HANDLE_ROOT];
    mkdirat(root, "proc", 0755);
    SCOPED_FD beneath = openat(root, "proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return (beneath >= 0 && fchdir(beneath) == 0 &&
            move_mount(proc, "", root, "proc", MOVE_MOUNT_F_EMPTY_PATH) == 0 &&
            (view != PROC_DESCRIBED || cover_the_hosts_files(init)) &&
            (view != PROC_WHOLE || cover("meminfo", "meminfo")) &&
            (access == ACCESS_WRITE || !init->recipe->image.store.source || make_read_only(proc)) &&
            ruleset_allow(init, proc, S_IFDIR, access)) ||
           fail_errno(error, "cannot put /proc in the cell");
}
