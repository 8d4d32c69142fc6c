#include "episode/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "control/bounds.h"
#include "episode/planning.h"
#include "episode/release.h"
#include "host/grants.h"
#include "view/host_changes.h"

#define CONFINED (RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH)
#define MOST_BYTES (INT64_C(16) << 30) /* holes and hard links cost the cell nothing */

enum { CHUNK_BYTES = 1 << 20, DEEPEST = 128, MOST_FILES = 1000000 };

/* A name in an open folder of the host, and the path in the cell that it goes with. */
struct pair {
    int folder;
    const char *name, *path;
    int depth;
};

static const struct cell *cell_of(const struct transfer *transfer)
{
    return &transfer->episode->instance.cell;
}

static bool fail_at(const struct transfer *transfer, const char *path)
{
    return fail_because(transfer->error, errno, "cannot copy \"%s\": %m%s", path,
                        errno == ENOSPC ? " (raise \"disk\"?)" : "");
}

static void do_nothing(void *context)
{
}

static bool take_a_turn(struct transfer *transfer, int depth)
{
    struct loop *loop = transfer->episode->context.loop;
    loop_at(loop, 0, do_nothing, transfer);
    loop_turn(loop);
    if (*transfer->cancelled || transfer->episode->instance.ended)
        return fail(transfer->error, ERROR_REFUSED, "cancelled after %lld files",
                    (long long)transfer->files);
    return (depth <= DEEPEST && transfer->files <= MOST_FILES && transfer->bytes <= MOST_BYTES) ||
           fail(transfer->error, ERROR_REFUSED,
                "one transfer holds at most 16G, in %d files, %d folders deep", MOST_FILES,
                DEEPEST);
}

static bool copy_bytes(struct transfer *transfer, int from, int to, const char *path,
                       bool is_outward)
{
    static char chunk[CHUNK_BYTES];
    for (ssize_t size = 1; size; transfer->bytes += size) {
        if ((size = read(from, chunk, sizeof chunk)) < 0)
            return fail_at(transfer, path);
        if ((is_outward && !release_may_take(transfer->episode, path, false, transfer->error)) ||
            !(fd_write_all(to, chunk, (size_t)size) || fail_at(transfer, path)) ||
            (size && !take_a_turn(transfer, 0)))
            return false;
    }
    return true;
}

static bool upload(struct transfer *transfer, struct pair pair);

static bool upload_folder(struct transfer *transfer, int folder, struct pair pair)
{
    SCOPED_ARENA(scratch);
    struct strings names = {0};
    if (!folder_list(scratch, folder, &names) ||
        !cell_make(cell_of(transfer), pair.path, S_IFDIR | 0700, NULL))
        return fail_at(transfer, pair.path);
    list_each (name, &names)
        if (!upload(transfer, (struct pair){folder, *name, path_join(scratch, pair.path, *name),
                                            pair.depth + 1}))
            return false;
    return true;
}

static bool upload_file(struct transfer *transfer, int file, const char *path)
{
    SCOPED_FD copy = cell_open(cell_of(transfer), path, OPEN_TO_REPLACE);
    return copy >= 0 ? copy_bytes(transfer, file, copy, path, false) : fail_at(transfer, path);
}

static bool upload(struct transfer *transfer, struct pair pair)
{
    struct episode *episode = transfer->episode;
    struct stat status;
    char target[PATH_MAX] = {0};
    if (!take_a_turn(transfer, pair.depth))
        return false;
    if (fstatat(pair.folder, pair.name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return fail_at(transfer, pair.name);
    if (S_ISLNK(status.st_mode)) {
        if (readlinkat(pair.folder, pair.name, target, sizeof target - 1) < 0)
            return fail_at(transfer, pair.name);
    } else if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) {
        SCOPED_FD source =
            fd_open(pair.folder, pair.name, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS);
        if (source < 0)
            return fail_at(transfer, pair.name);
        if (!(S_ISDIR(status.st_mode) ? upload_folder(transfer, source, pair)
                                      : upload_file(transfer, source, pair.path)))
            return false;
    } else {
        transfer->skipped++;
        return true;
    }
    transfer->files += !S_ISDIR(status.st_mode);
    git_note_given(&episode->git, record_path(&episode->context.plan->resolved, pair.path));
    return cell_make(cell_of(transfer), pair.path, status.st_mode, target) ||
           fail_at(transfer, pair.path);
}

static void note_transfer(const struct transfer *transfer, const char *event, const char *key,
                          const char *name)
{
    SCOPED_ARENA(scratch);
    ledger_note(transfer->episode->context.ledger, event,
                json_pack("{ss sI}", key, text_percent_encode(scratch, name), "bytes",
                          (json_int_t)transfer->bytes));
}

/* The cell's label outlasts the plan that this one is from. */
static void join_a_copy(struct episode *episode, const struct label *label)
{
    struct arena *arena = episode->context.arena;
    struct label copy = {.sensitivity = label->sensitivity};
    if (label_includes(tracker_label(episode->guard.tracker), label))
        return;
    list_each (source, &label->sources)
        list_push(arena, &copy.sources, text_format(arena, "%s", *source));
    list_each (sink, &label->sinks)
        list_push(arena, &copy.sinks, text_format(arena, "%s", *sink));
    tracker_join(episode->guard.tracker, &copy);
}

static bool check_downloaded_links(const struct episode *episode, const char *member,
                                   const char *path, struct error *error)
{
    return grants_check_output(&episode->downloaded, member, path, error) ||
           fail(error, ERROR_REFUSED,
                "%s: \"%s\" leads through a link that a download made (name the place itself)",
                member, path);
}

bool transfer_upload(struct transfer *transfer, const char *source, const char *path)
{
    SCOPED_ARENA(scratch);
    const struct episode_context *context = &transfer->episode->context;
    struct task task = *context->plan->task;
    struct plan plan;
    task.read = (struct strings){0};
    list_push(scratch, &task.read, source);
    strings_extend(scratch, &task.read, &context->plan->task->read);
    if (!check_downloaded_links(transfer->episode, "source", source, transfer->error) ||
        !plan_make(scratch, NULL, &task, context->plan->config, &plan, transfer->error) ||
        !plan_is_allowed(&plan, transfer->error))
        return false;
    const char *real = plan.resolved.read.items[0];
    list_each (file, &plan.labelled.files)
        if (path_covers(real, file->path))
            join_a_copy(transfer->episode, &file->label);
    bool uploaded = upload(transfer, (struct pair){AT_FDCWD, real, path});
    note_transfer(transfer, "upload", "source", real);
    return uploaded;
}

static bool download(struct transfer *transfer, struct pair pair);

static bool download_entry(struct transfer *transfer, int from, struct pair pair)
{
    SCOPED_ARENA(scratch);
    struct stat status;
    char target[PATH_MAX] = {0};
    if (fstatat(from, pair.name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return true; /* a command has removed it meanwhile */
    if (strcasecmp(pair.name, ".git") == 0 ||
        !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode))) {
        transfer->skipped++;
        return release_may_take(transfer->episode, path_parent(scratch, pair.path), true,
                                transfer->error);
    }
    if (readlinkat(from, pair.name, target, sizeof target - 1) < 0)
        return download(transfer, pair);
    if (!take_a_turn(transfer, pair.depth) ||
        !release_may_take(transfer->episode, pair.path, false, transfer->error))
        return false;
    transfer->files++;
    unlinkat(pair.folder, pair.name, 0);
    return symlinkat(target, pair.folder, pair.name) == 0 || fail_at(transfer, pair.path);
}

static bool download_folder(struct transfer *transfer, int from, struct pair pair, mode_t mode)
{
    SCOPED_ARENA(scratch);
    struct strings names = {0};
    bool is_new = mkdirat(pair.folder, pair.name, 0700) == 0;
    SCOPED_FD to = fd_open(pair.folder, pair.name, O_RDONLY | O_DIRECTORY, CONFINED);
    if (to < 0 || !folder_list(scratch, from, &names))
        return fail_at(transfer, pair.path);
    list_each (name, &names)
        if (!download_entry(
                transfer, from,
                (struct pair){to, *name, path_join(scratch, pair.path, *name), pair.depth + 1}))
            return false;
    return !is_new || fchmod(to, mode | S_IRWXU) == 0 || fail_at(transfer, pair.path);
}

/* By a rename: a file that is there already may be a link, and must outlast a failure. */
static bool download_file(struct transfer *transfer, int from, struct pair pair, mode_t mode)
{
    SCOPED_ARENA(scratch);
    const char *partial = text_format(scratch, ".hutch-%s", transfer->episode->context.id);
    SCOPED_FD to = openat(pair.folder, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return fail_at(transfer, pair.path);
    transfer->files++;
    if (copy_bytes(transfer, from, to, pair.path, true) &&
        ((fchmod(to, mode) == 0 && renameat(pair.folder, partial, pair.folder, pair.name) == 0) ||
         fail_at(transfer, pair.path)))
        return true;
    unlinkat(pair.folder, partial, 0);
    return false;
}

/* Names, kinds and failures are the candidate's choice too, so the label is asked before each. */
static bool download(struct transfer *transfer, struct pair pair)
{
    if (!take_a_turn(transfer, pair.depth))
        return false;
    SCOPED_FD from = cell_open(cell_of(transfer), pair.path, OPEN_TO_READ);
    struct stat status = {0};
    struct statfs system;
    int cause =
        from < 0 || fstat(from, &status) != 0 || fstatfs(from, &system) != 0 ? errno
        : system.f_type == PROC_SUPER_MAGIC || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))
            ? EINVAL
            : 0;
    if (!release_may_take(transfer->episode, pair.path, S_ISDIR(status.st_mode), transfer->error))
        return false;
    errno = cause;
    mode_t mode = status.st_mode & 0755;
    return cause                     ? fail_at(transfer, pair.path)
           : S_ISDIR(status.st_mode) ? download_folder(transfer, from, pair, mode)
                                     : download_file(transfer, from, pair, mode);
}

/* What a candidate wrote must not land where hutch keeps its own things, nor in its own workspace.
 */
static bool check_target(struct arena *arena, const struct plan *plan, const char *target,
                         struct error *error)
{
    const struct ceiling *ceiling = &plan->config->ceiling;
    struct resolved alone = {.home = plan->resolved.home, .protected = plan->resolved.protected};
    list_push(arena, &alone.write, target);
    if (ceiling->set && !paths_covering(&ceiling->write, target))
        return fail(error, ERROR_REFUSED,
                    "target: \"%s\" is beyond \"write\" in the operator's ceiling", target);
    if (paths_covering(&plan->host.write, target))
        return fail(
            error, ERROR_REFUSED,
            "target: \"%s\" is in the episode's own files (name a place outside the workspace)",
            target);
    list_each (own, &plan->host.write)
        if (path_covers(target, *own))
            return fail(error, ERROR_REFUSED,
                        "target: \"%s\" holds the episode's own files (name a place beside them)",
                        target);
    return check_protected(&alone, error);
}

static bool open_target_folder(struct arena *arena, struct episode *episode, const char *target,
                               int *folder, struct error *error)
{
    const struct plan *plan = episode->context.plan;
    char real[PATH_MAX];
    const char *above = path_parent(arena, target);
    if (!grants_check_output(&plan->host.write, "target", above, error) ||
        !check_downloaded_links(episode, "target", above, error))
        return false;
    if (!realpath(above, real) || (*folder = open(real, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail(error, ERROR_INVALID, "target: cannot write in \"%s\": %m", above);
    target = path_join(arena, real, path_name(target));
    if (!check_target(arena, plan, target, error))
        return false;
    if (!paths_covering(&episode->downloaded, target))
        list_push(episode->context.arena, &episode->downloaded,
                  text_format(episode->context.arena, "%s", target));
    return true;
}

bool transfer_download(struct transfer *transfer, const char *path, const char *target)
{
    SCOPED_ARENA(scratch);
    const struct episode_context *context = &transfer->episode->context;
    if (path_has_component(path, "..") || path_has_component(target, ".."))
        return fail(transfer->error, ERROR_INVALID, "name both paths without \"..\"");
    SCOPED_FD folder = -1;
    if (!open_target_folder(scratch, transfer->episode, target, &folder, transfer->error) ||
        !host_changes_check(context->layers, transfer->error))
        return false;
    bool downloaded = download(transfer, (struct pair){folder, path_name(target), path});
    note_transfer(transfer, "release", "sink",
                  text_format(scratch, "file:%s", record_path(&context->plan->resolved, path)));
    return downloaded && host_changes_check(context->layers, transfer->error);
}
