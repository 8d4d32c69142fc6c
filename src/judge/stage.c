#include "judge/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

bool fail_as_cancelled(struct error *error)
{
    return fail(error, ERROR_INTERNAL, "cancelled before there was a verdict");
}

/* Nothing has run in the cell yet, so nothing can change the way to a path meanwhile. */
static bool lay_fixture(struct stage *stage, const struct fixture *fixture)
{
    SCOPED_FD folder =
        fd_open(stage->episode.instance.cell.root, path_parent(&stage->arena, fixture->path),
                O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    const char *name = path_name(fixture->path);
    if (folder < 0)
        return false;
    if (S_ISREG(fixture->mode)) {
        SCOPED_FD file = fd_open(folder, name, O_PATH, RESOLVE_NO_SYMLINKS);
        return file >= 0 && chmod(fd_name(file).text, fixture->mode & 0777) == 0;
    }
    return unlinkat(folder, name, 0) == 0 &&
           (!fixture->target || symlinkat(fixture->target, folder, name) == 0);
}

static bool take_over_from_the_build(struct stage *stage, struct error *error)
{
    const struct runnable *runnable = stage->runnable;
    struct label_tracker *tracker = stage->episode.guard.tracker;
    tracker_join(tracker, &runnable->label);
    list_each (file, &runnable->reads)
        tracker_count(tracker, file);
    list_each (fixture, &runnable->fixtures)
        if (!lay_fixture(stage, fixture))
            return fail_because(error, errno, "cannot lay what the build left in the cell: %m");
    return true;
}

static bool open_the_episode(struct stage *stage, struct error *error)
{
    struct episode *owner = stage->judging->owner, *episode = &stage->episode;
    struct episode_options options = owner->options;
    if (owner->cancelled)
        return fail_as_cancelled(error);
    options.arena = &stage->arena;
    options.clears_up_later = false;
    episode_init(episode, stage->judging->loop, &stage->runnable->plan, options);
    episode->instance.notify.notes_leftovers = stage->notes_leftovers;
    stage->is_open = true;
    owner->instance.helper = &episode->instance;
    bool opened = episode_open(episode, error);
    owner->instance.helper = NULL;
    return owner->cancelled ? fail_as_cancelled(error) : opened;
}

bool stage_open(struct stage *stage, struct error *error)
{
    struct runnable *runnable = stage->runnable;
    if (stage->is_open)
        return true;
    if (open_the_episode(stage, error))
        return take_over_from_the_build(stage, error);
    if (runnable->language && text_after(error->message, "policy: ")) /* of its command */
        return blame_on(error, BLAME_TASK);
    if (!runnable->preloads_unasked || !text_after(error->message, "preload: "))
        return false;
    runnable->preloads_unasked = runnable->task.preload.asked = false;
    return stage_close(stage, true, error) && open_the_episode(stage, error) &&
           take_over_from_the_build(stage, error);
}

bool stage_close(struct stage *stage, bool succeeded, struct error *error)
{
    struct instance *instance = &stage->episode.instance;
    if (!stage->is_open)
        return succeeded;
    if (instance->commands)
        instance_end(instance, OUTCOME_CANCELLED);
    while (instance->commands)
        loop_turn(instance->loop);
    struct error later;
    bool closed = episode_close(&stage->episode, succeeded ? error : &later);
    arena_free(&stage->arena);
    stage->is_open = false;
    return closed && succeeded;
}

int stage_create(struct stage *stage, const char *name, struct error *error)
{
    SCOPED_ARENA(scratch);
    struct instance *instance = &stage->episode.instance;
    const char *path = path_join(scratch, working_folder(&stage->runnable->plan.resolved), name);
    instance_stop_clock(instance); /* which gives init anew the time to answer in */
    int file = cell_open(&instance->cell, path, OPEN_AS_PROGRAM);
    if (file < 0)
        error_set(error, ERROR_INTERNAL, "cannot make \"%s\" in a cell: %m", path);
    return file;
}
