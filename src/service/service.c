#include "service/service.h"

#include <sys/param.h>

#include "base/fd.h"
#include "episode/episode.h"
#include "episode/uncontained.h"
#include "limits/capacity.h"
#include "service/supervisor.h"
#include "view/snapshot_store.h"

enum { MOST_QUEUED_BYTES = 64 << 20 };

bool service_start(struct service *service, struct loop *loop, struct front front,
                   struct error *error)
{
    struct service_settings *settings = &service->settings;
    struct workers *workers = &service->workers;
    *workers =
        (struct workers){loop, front, {loop, &service->zygote, settings->config.keep_ready_us}};
    TAILQ_INIT(&workers->queued);
    TAILQ_INIT(&workers->all);
    workers->ends = arena_keep_json(loop->arena, json_object());
    settings->snapshot_scope = hex_random(loop->arena, SCOPE_BYTES);
    service->snapshots_lock = -1;
    limits_prepare();
    admission_for_host(&workers->cells, settings->jobs);
    admission_by_count(&workers->queries, settings->jobs ?: 4 * (size_t)MAX(cores_available(), 1));
    service->warner = warner_start(loop->arena, &settings->config, settings->notify);
    return template_cache_make(loop->arena, &settings->templates, error) &&
           resolution_cache_make(loop->arena, &settings->resolutions, error) &&
           zygote_start(&service->zygote, supervisor_serve, settings, error);
}

static void cancel(struct service *service, const struct arrival *arrival, json_t *request)
{
    json_t *id = json_object_get(request, "id"), *target = json_object_get(request, "request");
    struct error error;
    bool valid = (target && json_object_size(request) == (id ? 3U : 2U)) ||
                 fail(&error, ERROR_INVALID, "cancel takes only \"request\", the id to cancel");
    if (valid)
        workers_cancel(&service->workers, target);
    workers_reply(&service->workers, arrival->tag, id,
                  valid ? json_object() : reply_failure(&error));
}

static void decide(struct service *service, const struct arrival *arrival,
                   const struct document *document)
{
    struct service_request request = {*document};
    struct error error;
    bool decided = arrival->operation->serve(&request, &error);
    workers_reply(&service->workers, arrival->tag, json_object_get(document->root, "id"),
                  decided ? request.reply : reply_failure(&error));
}

static bool wants_a_cell(const json_t *request)
{
    task_runner *runner;
    const char *sandbox = json_string_value(json_object_get(request, "sandbox"));
    return runner_for_switch(sandbox, &runner, &(struct error){0}) && runner == episode_run_task;
}

/* The dispatcher looks only at what it routes and admits by. The supervisor reads the fields, since
 * one task's data must never be in the memory that another's init is copied from. */
static void hand_on(struct service *service, const struct arrival *arrival, json_t *request)
{
    const struct operation *operation = arrival->operation;
    json_t *id = json_object_get(request, "id");
    const char *key = operation->scope == SCOPE_JUDGE ? "submission" : "task";
    json_t *task = operation->is_bare ? request : json_object_get(request, key);
    warn_of_rules(&service->warner, arrival->number, json_object_get(task ?: request, "policy"));
    if (text_equal(operation->name, "snapshot") && service->snapshots_lock < 0)
        service->snapshots_lock =
            snapshots_begin_scope(&service->settings.config, service->settings.snapshot_scope);
    if (operation->scope >= SCOPE_EPISODE) {
        workers_route(&service->workers, arrival, id,
                      json_string_value(json_object_get(request, "episode")) ?: "");
        return;
    }
    struct buffer shape = {0};
    if (operation->scope == SCOPE_TASK && wants_a_cell(request))
        shape_of(task, operation->is_bare ? NULL : json_object_get(request, "folder"), &shape);
    workers_queue(&service->workers, arrival, id,
                  cores_asked(task, &service->settings.config.ceiling.envelope), shape);
}

static bool understand(struct arena *arena, struct arrival *arrival, struct document *request,
                       struct error *error)
{
    if (!arrival->line.data)
        return fail(error, ERROR_INVALID, "line %zu: longer than the limit of %d bytes",
                    arrival->number, DOCUMENT_MAX_BYTES);
    return document_parse(arena, arrival->line, arrival->number, request, error) &&
           (arrival->operation || operation_find(request, &arrival->operation, error));
}

void service_take(struct service *service, struct arrival arrival)
{
    SCOPED_ARENA(scratch);
    struct document request = {0};
    struct error error;
    bool is_bare = arrival.operation;
    if (!understand(scratch, &arrival, &request, &error)) {
        json_t *id = json_object_get(request.root, "id"), *body = reply_failure(&error);
        if (!id && !is_bare) /* nothing else would tell the caller which request failed */
            json_object_set_new(body, "line", json_integer((json_int_t)arrival.number));
        workers_reply(&service->workers, arrival.tag, id, body);
    } else if (arrival.operation->scope == SCOPE_DECISION) {
        decide(service, &arrival, &request);
    } else if (arrival.operation->scope == SCOPE_CANCEL) {
        cancel(service, &arrival, request.root);
    } else {
        hand_on(service, &arrival, request.root);
    }
    workers_start_admitted(&service->workers);
}

bool service_has_room(struct service *service)
{
    struct workers *workers = &service->workers;
    workers->answered_bytes =
        MIN(workers->answered_bytes, workers->front.unread_bytes(workers->front.context));
    return !service->cancelled &&
           workers->queued_bytes + workers->answered_bytes < MOST_QUEUED_BYTES;
}

void service_turn(struct service *service, bool more_may_come)
{
    struct workers *workers = &service->workers;
    /* Building the next cells must not slow a lone run, nor hold up its reply. */
    bool has_time = workers->running != 1 && !workers->front.unread_bytes(workers->front.context);
    if (more_may_come && !service->cancelled && (has_time || service->settings.is_batch))
        pool_refill(&workers->pool);
    workers_tend(workers, service->cancelled);
    loop_turn(workers->loop);
    workers_start_admitted(workers);
}

void service_cancel(struct service *service)
{
    service->cancelled = true;
    zygote_cancel(&service->zygote);
    workers_refuse_queued(&service->workers);
}

void service_stop(struct service *service)
{
    workers_retire_all(&service->workers);
    pool_free(&service->workers.pool);
    zygote_stop(&service->zygote);
    if (service->snapshots_lock < 0)
        return;
    fd_close(&service->snapshots_lock);
    snapshots_sweep(&service->settings.config);
}
