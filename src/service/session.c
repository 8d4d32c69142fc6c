#include "service/session.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "episode/planning.h"
#include "episode/uncontained.h"
#include "host/operator.h"

void session_init(struct session *session, struct loop *loop, const struct config *config,
                  const char *folder, struct episode_options options)
{
    *session = (struct session){folder, *config, .mounts = -1};
    episode_init(&session->episode, loop, &session->plan, options);
}

/* The way to a path inside another grant was looked up as the cell was built, and is remembered. */
static void stamp_the_way(struct session *session, const char *path)
{
    struct arena *arena = session->episode.context.arena;
    const struct host_paths *host = &session->plan.host;
    do {
        list_push(arena, &session->stamps, stamp_take(path));
        path = path_parent(arena, path);
    } while (path[1] && (paths_covering(&host->read, path) || paths_covering(&host->write, path)));
}

static void stamp_the_host(struct session *session)
{
    const struct plan *plan = &session->plan;
    session->mounts = arena_keep_fd(session->episode.context.arena,
                                    open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC));
    const struct strings *lists[] = {&plan->host.read, &plan->host.write, &plan->resolved.devices};
    array_each (paths, lists)
        list_each (path, *paths)
            stamp_the_way(session, *path);
    if (plan->resolved.workspace && !strings_contain(&plan->host.write, plan->resolved.workspace))
        stamp_the_way(session, plan->resolved.workspace);
}

static bool ready_cell_is_fresh(const struct session *session)
{
    struct pollfd changes[] = {{session->mounts, POLLPRI},
                               {session->episode.instance.cell.pidfd, POLLIN}};
    if (session->mounts < 0 || poll(changes, COUNT_OF(changes), 0) != 0)
        return false;
    list_each (stamp, &session->stamps)
        if (!stamp_holds(stamp))
            return false;
    return true;
}

bool session_plan(struct session *session, struct task task, struct error *error)
{
    session->task = task;
    if (!plan_make(session->episode.context.arena, session->episode.options.resolutions,
                   &session->task, &session->config, &session->plan, error))
        return false;
    if (session->episode.built_ahead && !ready_cell_is_fresh(session))
        episode_drop_ready_cell(&session->episode);
    return true;
}

bool session_read_task(struct session *session, const struct document *document, json_t *object,
                       const char *folder, struct error *error)
{
    struct arena *arena = session->episode.context.arena;
    struct config *config = &session->config;
    if (config_has_changed(config)) {
        episode_drop_ready_cell(&session->episode);
        if (!config_reload(arena, config, error))
            return false;
    }
    struct task task;
    return task_read(document, object, path_join(arena, session->folder, folder),
                     &config->ceiling.envelope, &task, error) &&
           session_plan(session, task, error);
}

bool session_run(struct session *session, const char *sandbox, struct result *result,
                 struct error *error)
{
    task_runner *run;
    return runner_for_switch(sandbox, &run, error) && run(&session->episode, result, error);
}

bool session_finish_command(struct episode_command *run, json_t **reply, struct error *error)
{
    if (!episode_finish_command(run, error))
        return false;
    *reply = result_to_json(NULL, &run->result);
    json_object_set_new(*reply, "episode_open", json_boolean(!run->episode->instance.ended));
    return true;
}

/* A guest boots only once its task has come, and an overlay remembers the way to a fixed or
 * labelled file, which no stamp covers. A waiting cell would keep its image from being removed. */
static bool is_worth_building_ahead(const struct plan *plan)
{
    return plan_runs_natively(plan) && !plan->resolved.image && !plan->resolved.snapshot &&
           !plan->task->envelope.on_disk && !plan->fixed.count && !plan->config->labels.count &&
           !guard_needs_tracer(plan);
}

void session_build_ahead(struct session *session, struct bytes line)
{
    struct document shape;
    struct error error;
    if (!document_parse(session->episode.context.arena, line, 1, &shape, &error))
        return;
    shape.text = (struct bytes){0};
    const char *folder = json_string_value(json_object_get(shape.root, "folder")) ?: "";
    if (!session_read_task(session, &shape, json_object_get(shape.root, "task"), folder, &error) ||
        !is_worth_building_ahead(&session->plan))
        return;
    stamp_the_host(session);
    if (!episode_build_ahead(&session->episode, &error))
        episode_drop_ready_cell(&session->episode);
}
