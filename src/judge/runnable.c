#include "judge/runnable.h"

#include <sys/param.h>
#include <sys/prctl.h>

#include "base/path.h"
#include "control/bounds.h"
#include "control/preload.h"
#include "episode/planning.h"
#include "host/trace.h"
#include "schema/files.h"
#include "tools/tools.h"

void runnable_init(struct arena *arena, struct runnable *runnable, const struct task *task,
                   const struct language *language, struct bytes source)
{
    *runnable = (struct runnable){language, *task, .label = label_public()};
    if (!language)
        return;
    struct task *own = &runnable->task;
    own->command = language_expand(arena, &language->command, NULL, task->envelope.stack);
    own->tools = (struct strings){0};
    strings_extend(arena, &own->tools, &task->tools);
    if (!task->image) /* which brings its own programs */
        strings_extend(arena, &own->tools, &language->tools);
    own->files = (struct named_contents){0};
    list_each (file, &task->files)
        if (!text_equal(file->path, language->file))
            list_push(arena, &own->files, *file);
    list_push(arena, &own->files, {language->file, source});
    task_lay_pinned(arena, own);
}

/* The candidate did not choose a language's programs, so it is not to blame if one is missing. */
static bool blame_the_provider(const struct runnable *runnable, struct error *error)
{
    bool is_the_languages = runnable->language && text_after(error->message, "command: ") &&
                            !text_after(runnable->task.command.items[0], "./");
    if (!is_the_languages || error_blame(error) != BLAME_CANDIDATE)
        return false;
    error->kind = ERROR_UNAVAILABLE;
    error->cause = 0;
    return fail_within(error, "language \"%s\"", runnable->language->name) ||
           blame_on(error, runnable->task.image ? BLAME_TASK : BLAME_HOST);
}

/* A build that was within the ceiling could have run what it made, so that is within it too. */
static const struct config *config_for(const struct judging *judging,
                                       const struct runnable *runnable)
{
    struct arena *arena = judging->arena;
    const char *name = runnable->task.command.items[0];
    if (!runnable->built_in || !judging->config->ceiling.lists_tools || !strchr(name, '/'))
        return judging->config;
    const char *program = path_tidy(arena, path_join(arena, runnable->built_in, name));
    struct config *config = arena_new(arena, struct config);
    *config = *judging->config;
    config->ceiling.tools = (struct strings){0};
    strings_extend(arena, &config->ceiling.tools, &judging->config->ceiling.tools);
    list_each (file, &runnable->task.files)
        if (text_equal(path_join(arena, runnable->built_in, file->path), program))
            list_push(arena, &config->ceiling.tools, program);
    return config;
}

static bool plan_once(const struct judging *judging, struct runnable *runnable, struct error *error)
{
    return (plan_make(judging->arena, judging->owner->options.resolutions, &runnable->task,
                      config_for(judging, runnable), &runnable->plan, error) ||
            blame_the_provider(runnable, error)) &&
           check_release_patterns(&runnable->task, &runnable->plan.resolved, error);
}

/* Also by way of a link, which the candidate could have made. */
static bool is_the_candidates(const struct judging *judging, const char *path)
{
    SCOPED_ARENA(scratch);
    struct links links = {0};
    struct traced traced;
    if (!judging->candidates.count || !trace_path(scratch, path, &links, &traced))
        return false;
    list_each (link, &links)
        if (paths_covering(&judging->candidates, link->path))
            return true;
    return paths_covering(&judging->candidates, traced.real);
}

static const char *find_candidates_tool(const struct judging *judging, const struct plan *plan)
{
    list_each (tool, &plan->resolved.tools) {
        if (tool->program && tool->program[0] == '/' && !plan->resolved.image &&
            !path_covers(working_folder(&plan->resolved), tool->program) &&
            is_the_candidates(judging, tool->program))
            return tool->program;
        list_each (path, &tool->read)
            if (paths_covering(&judging->candidates, *path))
                return *path;
    }
    return NULL;
}

/* A trusted task has no workspace, so nothing else keeps it from a program in the candidate's, as
 * when a venv there is active. */
bool runnable_plan(const struct judging *judging, struct runnable *runnable, struct error *error)
{
    struct strings *command = &runnable->task.command, words = {0};
    struct resolved_tool other;
    if (!plan_once(judging, runnable, error))
        return false;
    if (!runnable->is_trusted || !find_candidates_tool(judging, &runnable->plan))
        return true;
    if (!program_resolve(judging->arena, command->items[0], &judging->candidates, &other, error))
        return false;
    strings_extend(judging->arena, &words, command);
    words.items[0] = other.program;
    *command = words;
    if (!plan_once(judging, runnable, error))
        return false;
    const char *path = find_candidates_tool(judging, &runnable->plan);
    return !path || fail(error, ERROR_REFUSED,
                         "it would run \"%s\", which is the candidate's (keep the tools outside "
                         "the workspace)",
                         path);
}

/* hutch-resume needs a kernel with CONFIG_CHECKPOINT_RESTORE, and only such a one answers this. */
static bool kernel_can_resume(void)
{
    unsigned size;
    return prctl(PR_SET_MM, PR_SET_MM_MAP_SIZE, &size, 0, 0) == 0;
}

bool runnable_plan_preloaded(const struct judging *judging, struct runnable *runnable,
                             struct error *error)
{
    struct preload *preload = &runnable->task.preload;
    if (!runnable_plan(judging, runnable, error))
        return false;
    if (preload->asked || runnable->task.image || !runnable->language ||
        !(runnable->language->preload.count || runnable->language->preloads_the_usual))
        return true;
    *preload = (struct preload){true, runnable->language->preload, preload->code};
    runnable->preloads_unasked = preload->asked =
        kernel_can_resume() && check_preload(&runnable->plan, &(struct error){0});
    return true;
}

static bool is_trusted_tool(const struct judging *judging, const char *tool)
{
    return tool[0] == '/' ? !is_the_candidates(judging, tool)
                          : !host_tools_find(&judging->config->host_tools, tool);
}

struct task trusted_task(const struct judging *judging, struct envelope limits)
{
    const struct task *candidates = &judging->submission->task;
    struct task task = {.hostility = candidates->hostility, .envelope = limits};
    list_each (tool, &candidates->tools)
        if (is_trusted_tool(judging, *tool))
            list_push(judging->arena, &task.tools, *tool);
    return task;
}

static void lower(int64_t *limit, int64_t most)
{
    if (most >= 0)
        *limit = MIN(*limit, most);
}

struct envelope limits_within_ceiling(const struct config *config, struct envelope limits)
{
    const struct envelope *most = &config->ceiling.envelope;
    if (most->cpu >= 0)
        limits.cpu = MIN(limits.cpu, most->cpu);
    lower(&limits.memory, most->memory);
    lower(&limits.wall_time_us, most->wall_time_us);
    lower(&limits.processes, most->processes);
    lower(&limits.disk, most->disk);
    if (!limits.on_disk)
        lower(&limits.disk, limits.memory);
    lower(&limits.max_output, most->max_output);
    lower(&limits.cpu_time_us, most->cpu_time_us);
    lower(&limits.stack, most->stack);
    return limits;
}
