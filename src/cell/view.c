/* The cell's file system: an empty tmpfs or an image, the recipe's places mounted into it by
 * descriptor, and then a pivot that leaves the host's tree behind. Init works from inside the
 * store. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "cell/init.h"

/* Before Linux 6.15 an overlay's layers must be attached somewhere. This folder always exists, is
 * never a grant, and goes with the host's tree. */
#define STAGE "/proc/driver"

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define CONFINED (RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH)

int mount_new(const char *type, const char *const *options, unsigned attributes)
{
    SCOPED_FD context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    for (; options[0]; options += 2)
        if (fsconfig(context, options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[0],
                     options[1], 0) != 0)
            return -1;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

static bool attach(int tree, int folder, const char *path)
{
    unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | (*path ? 0 : MOVE_MOUNT_T_EMPTY_PATH);
    return tree >= 0 && move_mount(tree, "", folder, path, flags) == 0;
}

/* For a mount point that init did not make, and that could be a link. */
static bool attach_over(int tree, int folder, const char *name)
{
    SCOPED_FD point = fd_open(folder, name, O_PATH, CONFINED);
    return point >= 0 && attach(tree, point, "");
}

static bool restrict_mount(int tree, unsigned flags, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    return mount_setattr(tree, "", AT_EMPTY_PATH | flags, &change, sizeof change) == 0;
}

static int mount_empty(void)
{
    return mount_new("tmpfs", (const char *[]){"mode", "755", NULL}, INERT);
}

static int open_source(const struct mount_entry *entry)
{
    return fd_open(AT_FDCWD, entry->source, O_PATH, RESOLVE_NO_SYMLINKS);
}

static int bind_source(const struct mount_entry *entry, uint64_t attributes)
{
    SCOPED_FD source = entry->tree < 0 ? open_source(entry) : -1;
    if (entry->tree < 0 && source < 0)
        return -1;
    unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
    SCOPED_FD tree = entry->tree < 0 ? open_tree(source, "", flags) : entry->tree;
    return tree >= 0 && restrict_mount(tree, AT_RECURSIVE, attributes) ? fd_take(&tree) : -1;
}

static int mount_store(const struct recipe *recipe)
{
    if (recipe->disk.kind == ENTRY_SHARED)
        return bind_source(&recipe->disk, INERT);
    char bytes[24], files[24];
    snprintf(bytes, sizeof bytes, "%lld", (long long)recipe->settings.store.bytes);
    snprintf(files, sizeof files, "%lld", (long long)recipe->settings.store.files);
    return mount_new(
        "tmpfs", (const char *[]){"size", bytes, "nr_inodes", files, "mode", "700", NULL}, INERT);
}

bool make_the_root(struct init *init, struct error *error)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return fail(error, ERROR_UNAVAILABLE, "cannot mount in the cell: %m");
    int store = init->handles[HANDLE_STORE] = mount_store(init->recipe);
    if (!attach(store, AT_FDCWD, STAGE))
        return fail_errno(error, "cannot make the cell's store");
    if (init->recipe->snapshot.source &&
        (init->snapshot = layer_folder_open(init, &init->recipe->snapshot, "snapshot")) < 0)
        return fail_errno(error, "snapshot: cannot open its layers");
    if (init->recipe->image.store.source)
        return mount_the_image(init, error);
    int root = init->handles[HANDLE_ROOT] = mount_empty();
    return (mkdirat(store, "root", 0755) == 0 && attach(root, store, "root")) ||
           fail_errno(error, "cannot make the cell's root");
}

/* Makes those above it too. */
static int make_folder(int root, char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash)
        return -1;
    *slash = '\0';
    SCOPED_FD above = fd_open(root, path, O_PATH | O_DIRECTORY, CONFINED);
    if (above < 0 && errno == ENOENT)
        above = make_folder(root, path);
    *slash = '/';
    return above >= 0 && mkdirat(above, slash + 1, 0755) == 0
               ? fd_open(above, slash + 1, O_PATH | O_DIRECTORY, CONFINED)
               : -1;
}

/* Opens the folder that is to hold `entry`. Only folders of the cell's own are ever made. */
static int open_parent(const struct init *init, const struct mount_entry *entry)
{
    char path[PATH_MAX];
    int length = (int)(path_name(entry->path) - entry->path) - 1;
    snprintf(path, sizeof path, ".%.*s", length, entry->path);
    int root = init->handles[HANDLE_ROOT];
    int folder = fd_open(root, path, O_PATH | O_DIRECTORY, CONFINED);
    if (folder < 0 && errno == ELOOP && init->recipe->image.store.source &&
        entry->kind == ENTRY_TEXT)
        return fd_open(root, path, O_PATH | O_DIRECTORY,
                       RESOLVE_IN_ROOT | RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS);
    return folder >= 0 || errno != ENOENT || entry->inherited ? folder : make_folder(root, path);
}

static bool make_node(int folder, const char *name, mode_t mode)
{
    mode_t permissions = mode & ~(mode_t)S_IFMT;
    return (S_ISDIR(mode) ? mkdirat(folder, name, permissions)
                          : mknodat(folder, name, S_IFREG | permissions, 0)) == 0;
}

/* Enters the place's own folder in the store, and makes the node that takes what is written. */
static bool enter_store(const struct init *init, const struct mount_entry *entry, mode_t mode)
{
    char name[24];
    const struct credentials *user = &init->recipe->settings.identity.user;
    snprintf(name, sizeof name, "%td", entry - init->recipe->entries.items);
    return fchdir(init->handles[HANDLE_STORE]) == 0 && mkdir(name, 0700) == 0 && chdir(name) == 0 &&
           make_node(AT_FDCWD, STORE_WRITTEN, mode) &&
           give_to(init, AT_FDCWD, STORE_WRITTEN, user->uid, user->gid) &&
           chmod(STORE_WRITTEN, mode & 01777) == 0;
}

static int open_lower(const struct mount_entry *entry)
{
    if (entry->tree < 0)
        return open_source(entry);
    return mkdir("lower", 0700) == 0 && attach(entry->tree, AT_FDCWD, "lower") ? entry->tree : -1;
}

/* Root can keep folder renames in trusted attributes; anyone else has only the user's. */
static int make_overlay(const struct init *init, const struct mount_entry *entry)
{
    bool writable = entry->kind != ENTRY_SHIELDED;
    struct overlay_options options = {0};
    if (!enter_store(init, entry, writable ? entry->mode : S_IFDIR | 0755) ||
        !options_add_frozen(&options, init, &entry->frozen, AT_FDCWD) ||
        (writable && mkdir("work", 0700) != 0))
        return -1;
    SCOPED_FD lower = entry->source ? open_lower(entry) : -1;
    if (entry->source && lower < 0)
        return -1;
    SCOPED_FD own = open(".", O_PATH | O_CLOEXEC);
    if (entry->source)
        options_add(&options, options.lowers ? ":" : "lowerdir=", lower);
    options_add(&options, writable ? ",upperdir=" : ":", own);
    options_say(&options, "/" STORE_WRITTEN);
    if (writable) {
        options_add(&options, ",index=off,workdir=", own);
        options_say(&options, init->recipe->disk.kind == ENTRY_SHARED ? "/work,volatile" : "/work");
    }
    options_say(&options, init->recipe->settings.identity.started_by_root
                              ? ",redirect_dir=on,metacopy=off"
                              : ",userxattr");
    return overlay_mount(own, "merged", &options, writable ? 0 : MS_RDONLY);
}

/* The overlay lives on behind the one file, and nothing else in it can be reached. */
static int shield_file(const struct init *init, const struct mount_entry *entry)
{
    SCOPED_FD folder = make_overlay(init, entry);
    SCOPED_FD file = folder < 0 ? -1 : fd_open(folder, entry->text, O_PATH, CONFINED);
    return file < 0 ? -1 : open_tree(file, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
}

static int make_own_device(const struct init *init, const struct mount_entry *entry)
{
    struct stat host;
    struct mount_attr with_devices = {.attr_clr = MOUNT_ATTR_NODEV};
    if (stat(entry->source, &host) != 0 || !enter_store(init, entry, S_IFDIR | 0700) ||
        mknod("node", S_IFCHR | 0600, host.st_rdev) != 0)
        return -1;
    SCOPED_FD tree = open_tree(AT_FDCWD, "node", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    bool usable = mount_setattr(tree, "", AT_EMPTY_PATH, &with_devices, sizeof with_devices) == 0;
    return usable ? fd_take(&tree) : -1;
}

static int make_tree(const struct init *init, const struct mount_entry *entry)
{
    switch (entry->kind) {
    case ENTRY_BOUND:
        return bind_source(entry, INERT | MOUNT_ATTR_RDONLY);
    case ENTRY_DEVICE:
        return bind_source(entry, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
    case ENTRY_OWN_DEVICE:
        return make_own_device(init, entry);
    case ENTRY_SHARED:
        return bind_source(entry, INERT);
    case ENTRY_COVER:
        return mount_empty();
    case ENTRY_SCRATCH:
        if (entry->frozen.count)
            return make_overlay(init, entry);
        return enter_store(init, entry, entry->mode)
                   ? open_tree(AT_FDCWD, STORE_WRITTEN, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)
                   : -1;
    case ENTRY_PROC:
        return mount_new("proc", (const char *[]){"hidepid", "ptraceable", NULL},
                         INERT | MOUNT_ATTR_NOEXEC);
    case ENTRY_TERMINALS:
        return mount_new("devpts", (const char *[]){"ptmxmode", "666", "max", "64", NULL},
                         MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    default:
        return entry->text ? shield_file(init, entry) : make_overlay(init, entry);
    }
}

static enum access access_to(enum entry_kind kind)
{
    if (kind == ENTRY_DEVICE || kind == ENTRY_OWN_DEVICE || kind == ENTRY_TERMINALS)
        return ACCESS_DEVICE;
    return kind == ENTRY_BOUND || kind == ENTRY_SHIELDED || kind == ENTRY_COVER ? ACCESS_READ
                                                                                : ACCESS_WRITE;
}

/* Whether something may already be where an entry is to go. */
static bool is_prefilled(const struct init *init)
{
    return init->recipe->image.store.source || init->recipe->snapshot.source;
}

static bool make_point(const struct init *init, int folder, const char *name, mode_t mode)
{
    if (!is_prefilled(init))
        return make_node(folder, name, mode);
    return image_make_way(folder, name, S_ISDIR(mode) ? S_IFDIR : S_IFREG) &&
           (make_node(folder, name, mode) || errno == EEXIST);
}

/* Setting its mode brings it into the cell's own layer, where changes will be looked for. */
static bool anchor(const struct init *init, int folder, const char *name)
{
    const struct credentials *user = &init->recipe->settings.identity.user;
    struct stat status;
    if ((mkdirat(folder, name, 0755) == 0 && !give_to(init, folder, name, user->uid, user->gid)) ||
        fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        fchmodat(folder, name, status.st_mode & 07777, 0) != 0)
        return false;
    SCOPED_FD tree =
        open_tree(folder, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    return attach(tree, folder, name);
}

static bool mount_entry(const struct init *init, const struct mount_entry *entry, int folder)
{
    const char *name = path_name(entry->path);
    SCOPED_FD tree = make_tree(init, entry);
    struct stat status;
    if (tree < 0 || fstat(tree, &status) != 0 ||
        (!entry->inherited && !make_point(init, folder, name, status.st_mode & (S_IFMT | 0755))))
        return false;
    return (entry->inherited ? attach_over(tree, folder, name) : attach(tree, folder, name)) &&
           ruleset_allow(init, tree, status.st_mode, access_to(entry->kind));
}

static bool write_text(const struct init *init, const struct mount_entry *entry, int folder)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL;
    if (is_prefilled(init) && !image_make_way(folder, path_name(entry->path), 0))
        return false;
    SCOPED_FD file = fd_open(folder, path_name(entry->path), flags, CONFINED);
    return file >= 0 && fd_write_all(file, entry->text, strlen(entry->text)) &&
           (!S_ISREG(entry->mode) || fchmod(file, entry->mode & 0777) == 0) &&
           ruleset_allow(init, file, S_IFREG, ACCESS_READ);
}

static bool make_entry(const struct init *init, const struct mount_entry *entry, int folder)
{
    if (entry->kind == ENTRY_FOLDER)
        return make_node(folder, path_name(entry->path), entry->mode);
    if (entry->kind == ENTRY_ANCHORED)
        return anchor(init, folder, path_name(entry->path));
    if (entry->kind == ENTRY_LINK)
        return symlinkat(entry->text, folder, path_name(entry->path)) == 0 ||
               (errno == EEXIST && is_prefilled(init));
    return entry->kind == ENTRY_TEXT ? write_text(init, entry, folder)
                                     : mount_entry(init, entry, folder);
}

static bool share_folder(struct init *init, int folder)
{
    unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
    for (int handle = HANDLE_SHARED; handle < HANDLE_SHARED + SHARE_COUNT; handle++)
        if (folder < 0 || (init->handles[handle] = open_tree(folder, "", flags)) < 0)
            return false;
    return true;
}

static bool are_siblings(const char *a, const char *b)
{
    size_t length = (size_t)(path_name(a) - a);
    return path_name(b) == b + length && memcmp(a, b, length) == 0;
}

static bool fail_to_put(const struct init *init, const struct mount_entry *entry,
                        struct error *error)
{
    if (is_prefilled(init) && (errno == ELOOP || errno == ENOTDIR || errno == EISDIR))
        return fail_candidate(
            error, ERROR_INVALID,
            "cannot put \"%s\" in the cell: its image or snapshot has a link or something "
            "else in the way",
            entry->path);
    return fail_errno(error, "cannot put \"%s\" in the cell", entry->path);
}

/* The one at /proc is still to be written to, and will be out of reach. */
static bool seal_the_covers(const struct init *init)
{
    list_each (entry, &init->recipe->entries) {
        if (entry->kind != ENTRY_COVER || text_equal(entry->path, "/proc"))
            continue;
        SCOPED_FD cover = fd_open(init->handles[HANDLE_ROOT], entry->path + 1, O_PATH, CONFINED);
        if (cover < 0 || !restrict_mount(cover, 0, MOUNT_ATTR_RDONLY))
            return false;
    }
    return true;
}

bool mount_the_entries(struct init *init, struct error *error)
{
    SCOPED_FD folder = -1;
    list_each (entry, &init->recipe->entries) {
        if (folder < 0 || !are_siblings(entry[-1].path, entry->path)) {
            fd_close(&folder);
            folder = open_parent(init, entry);
        }
        if (folder < 0 || !make_entry(init, entry, folder))
            return fail_to_put(init, entry, error);
    }
    if (!seal_the_covers(init))
        return fail_errno(error, "cannot make the cell's own folders read-only");
    const char *shared = init->recipe->shared_folder;
    int root = init->handles[HANDLE_ROOT];
    SCOPED_FD to_share = -1;
    if (!mount_fixed_paths(&init->recipe->fixed, root, init->handles[HANDLE_STORE], shared,
                           &to_share, error))
        return false;
    if (shared && to_share < 0)
        to_share = fd_open(root, shared + 1, O_PATH, CONFINED);
    return !shared || share_folder(init, to_share) ||
           fail_errno(error, "cannot share \"%s\"", shared);
}

/* With all that is fixed in it. */
bool alias_the_workspace(struct init *init, struct error *error)
{
    const struct recipe *recipe = init->recipe;
    int root = init->handles[HANDLE_ROOT];
    if (!recipe->alias)
        return true;
    SCOPED_FD folder = fd_open(root, recipe->workspace + 1, O_PATH, CONFINED);
    SCOPED_FD tree =
        open_tree(folder, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    return attach_over(tree, root, recipe->alias + 1) ||
           fail_errno(error, "cannot show the workspace at \"%s\"", recipe->alias);
}

/* Pivoting onto "." stacks the host's tree on the new root, where one unmount removes it. */
bool enter_the_root(struct init *init, struct error *error)
{
    int root = init->has_runtime_root ? init->runtime_root : init->handles[HANDLE_ROOT];
    return ((init->recipe->image.store.source || restrict_mount(root, 0, MOUNT_ATTR_RDONLY)) &&
            fchdir(root) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
            umount2(".", MNT_DETACH) == 0 && chdir("/") == 0) ||
           fail_errno(error, "cannot enter the cell's root");
}
