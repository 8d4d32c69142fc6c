#include "serve/dispatcher.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lines.h"
#include "base/outlet.h"
#include "episode/uncontained.h"
#include "serve/decisions.h"
#include "serve/reply.h"
#include "serve/spares.h"
#include "serve/supervisor.h"
#include "serve/warnings.h"

/* While this much waits in either direction, no more requests are read. */
enum { MOST_BACKLOG_BYTES = 256 << 20 };

struct pending {
    TAILQ_ENTRY(pending) others;
    json_t *id;
    struct buffer line, shape;
    bool opens;
};
TAILQ_HEAD(pendings, pending);

/* The dispatcher's view of one supervisor. The first of its requests is the one being served. */
struct worker {
    TAILQ_ENTRY(worker) others;
    struct dispatcher *dispatcher;
    struct outlet to;
    struct lines from;
    struct pendings requests;
    char *episode; /* NULL unless it holds one open */
};

struct dispatcher {
    const struct service *service;
    struct loop loop;
    struct nursery nursery;
    struct spares spares;
    struct lines input;
    struct outlet output;
    struct warner warner;
    struct pendings queued; /* for a supervisor of their own */
    TAILQ_HEAD(, worker) workers;
    size_t running, pending_count, pending_bytes;
    bool stopped, input_failed;
    struct error *error;
};

static void reply(struct dispatcher *dispatcher, json_t *id, json_t *body)
{
    SCOPED_BUFFER line = {0};
    reply_append(&line, id, body);
    outlet_send(&dispatcher->output, line.data, line.size);
}

static void refuse(struct dispatcher *dispatcher, json_t *id, enum error_kind kind,
                   const char *message)
{
    struct error error;
    error_set(&error, kind, "%s", message);
    reply(dispatcher, id, reply_failure(&error));
}

static void forget(struct dispatcher *dispatcher, struct pendings *list, struct pending *pending)
{
    TAILQ_REMOVE(list, pending, others);
    dispatcher->pending_count--;
    dispatcher->pending_bytes -= pending->line.size;
    json_decref(pending->id);
    buffer_free(&pending->line);
    buffer_free(&pending->shape);
    free(pending);
}

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

static struct pending *remember(struct dispatcher *dispatcher, struct pendings *list, json_t *id,
                                struct bytes line)
{
    struct pending *pending = allocate(sizeof *pending);
    pending->id = json_incref(id);
    buffer_append(&pending->line, line.data, line.size);
    buffer_append(&pending->line, "\n", 1);
    TAILQ_INSERT_TAIL(list, pending, others);
    dispatcher->pending_count++;
    dispatcher->pending_bytes += pending->line.size;
    return pending;
}

static void send_first(struct worker *worker)
{
    const struct pending *first = TAILQ_FIRST(&worker->requests);
    if (first)
        outlet_send(&worker->to, first->line.data, first->line.size);
}

static void on_worker(void *context);

/* A supervisor closes its episode when its socket is closed. */
static void retire(struct worker *worker)
{
    struct dispatcher *dispatcher = worker->dispatcher;
    for (struct pending *pending = TAILQ_FIRST(&worker->requests), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, others);
        if (worker->episode)
            refuse(dispatcher, pending->id, ERROR_INVALID, "episode: it has ended");
        else
            refuse(dispatcher, pending->id, ERROR_INTERNAL,
                   "the supervisor died before it replied");
        forget(dispatcher, &worker->requests, pending);
    }
    dispatcher->running -= !worker->episode;
    TAILQ_REMOVE(&dispatcher->workers, worker, others);
    loop_remove(&dispatcher->loop, on_worker, worker);
    outlet_free(&worker->to);
    fd_close(&worker->from.fd);
    buffer_free(&worker->from.buffer);
    free(worker->episode);
    free(worker);
}

static void note_episode(struct worker *worker, struct bytes line)
{
    SCOPED_ARENA(scratch);
    json_t *opened =
        arena_keep_json(scratch, json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL));
    const char *episode = json_string_value(json_object_get(opened, "episode"));
    worker->episode = episode ? strdup(episode) : NULL;
    worker->dispatcher->running -= worker->episode != NULL;
}

static void on_worker(void *context)
{
    struct worker *worker = context;
    struct pending *served = TAILQ_FIRST(&worker->requests);
    struct bytes line;
    lines_fill(&worker->from);
    bool replied = served && !worker->from.ended && lines_next(&worker->from, &line);
    if (replied) {
        outlet_send(&worker->dispatcher->output, line.data, line.size + 1);
        if (served->opens)
            note_episode(worker, line);
        forget(worker->dispatcher, &worker->requests, served);
        send_first(worker);
        buffer_free(&worker->from.buffer);
        worker->from = (struct lines){worker->from.fd, SIZE_MAX};
    }
    if (worker->from.ended || (replied && !worker->episode))
        retire(worker);
}

static void start_queued(struct dispatcher *dispatcher)
{
    for (struct pending *next; dispatcher->running < dispatcher->service->most_running &&
                               (next = TAILQ_FIRST(&dispatcher->queued));) {
        int socket = dispatcher->stopped ? -1 : spares_take(&dispatcher->spares, &next->shape);
        if (socket < 0) {
            refuse(dispatcher, next->id, ERROR_UNAVAILABLE,
                   dispatcher->stopped ? "hutch is stopping"
                                       : "cannot start a supervisor (raise `ulimit -n`?)");
            forget(dispatcher, &dispatcher->queued, next);
            continue;
        }
        struct worker *worker = allocate(sizeof *worker);
        *worker = (struct worker){.dispatcher = dispatcher,
                                  .to = {&dispatcher->loop, socket},
                                  .from = {socket, SIZE_MAX}};
        TAILQ_INIT(&worker->requests);
        TAILQ_REMOVE(&dispatcher->queued, next, others);
        TAILQ_INSERT_TAIL(&worker->requests, next, others);
        TAILQ_INSERT_TAIL(&dispatcher->workers, worker, others);
        dispatcher->running++;
        loop_watch(&dispatcher->loop, socket, POLLIN, on_worker, worker);
        send_first(worker);
    }
}

static void route_to_episode(struct dispatcher *dispatcher, json_t *request, struct bytes line)
{
    json_t *id = json_object_get(request, "id");
    const char *episode = json_string_value(json_object_get(request, "episode"));
    struct worker *worker;
    TAILQ_FOREACH (worker, &dispatcher->workers, others) {
        if (!episode || !worker->episode || !text_equal(worker->episode, episode))
            continue;
        if (remember(dispatcher, &worker->requests, id, line) == TAILQ_FIRST(&worker->requests))
            send_first(worker);
        return;
    }
    refuse(dispatcher, id, ERROR_INVALID,
           "episode: no open episode has that id (it may have ended)");
}

/* True if the request is in `list`. One that is being served is its supervisor's to answer. */
static bool cancel_in(struct dispatcher *dispatcher, struct pendings *list, struct worker *worker,
                      json_t *id)
{
    struct pending *pending;
    TAILQ_FOREACH (pending, list, others) {
        if (!json_equal(pending->id, id))
            continue;
        if (worker && pending == TAILQ_FIRST(list)) {
            outlet_send(&worker->to, SUPERVISOR_CANCEL, strlen(SUPERVISOR_CANCEL));
        } else {
            refuse(dispatcher, id, ERROR_REFUSED, "cancelled before it started");
            forget(dispatcher, list, pending);
        }
        return true;
    }
    return false;
}

static void cancel(struct dispatcher *dispatcher, json_t *request)
{
    json_t *id = json_object_get(request, "id"), *target = json_object_get(request, "request");
    if (!target || json_object_size(request) != (id ? 3 : 2)) {
        refuse(dispatcher, id, ERROR_INVALID, "cancel takes only \"request\", the id to cancel");
        return;
    }
    bool found = cancel_in(dispatcher, &dispatcher->queued, NULL, target);
    for (struct worker *worker = TAILQ_FIRST(&dispatcher->workers); worker && !found;
         worker = TAILQ_NEXT(worker, others))
        found = cancel_in(dispatcher, &worker->requests, worker, target);
    reply(dispatcher, id, json_object());
}

/* Where no id could be read, the line's number tells the caller which request failed. */
static void refuse_line(struct dispatcher *dispatcher, json_t *id, const struct error *error)
{
    json_t *body = reply_failure(error);
    if (!id)
        json_object_set_new(body, "line", json_integer((json_int_t)dispatcher->input.number));
    reply(dispatcher, id, body);
}

static bool runs_in_a_cell(const struct operation *operation, json_t *request)
{
    const char *sandbox = json_string_value(json_object_get(request, "sandbox"));
    task_runner *runner;
    return text_equal(operation->name, "run") ||
           (text_equal(operation->name, "execute") &&
            runner_for_switch(sandbox, &runner, &(struct error){0}) && runner == episode_run_task);
}

static void enqueue(struct dispatcher *dispatcher, const struct operation *operation,
                    json_t *request, struct bytes line)
{
    struct pending *pending =
        remember(dispatcher, &dispatcher->queued, json_object_get(request, "id"), line);
    pending->opens = operation->scope == SCOPE_OPEN;
    if (runs_in_a_cell(operation, request))
        shape_of(json_object_get(request, "task"), json_object_get(request, "folder"),
                 &pending->shape);
}

static void route(struct dispatcher *dispatcher, struct bytes line)
{
    SCOPED_ARENA(scratch);
    struct document request = {0};
    struct error error;
    const struct operation *operation = NULL;
    json_t *body = NULL;
    if (!line.data)
        error_set(&error, ERROR_INVALID, "a request is at most %d bytes", DOCUMENT_MAX_BYTES);
    bool understood = line.data &&
                      document_parse(scratch, line, dispatcher->input.number, &request, &error) &&
                      operation_find(&request, &operation, &error);
    json_t *id = json_object_get(request.root, "id");
    if (understood && operation->scope != SCOPE_DECISION)
        warn_of_rules(
            &dispatcher->warner, dispatcher->input.number,
            json_object_get(json_object_get(request.root, "task") ?: request.root, "policy"));
    if (!understood)
        refuse_line(dispatcher, id, &error);
    else if (operation->scope == SCOPE_DECISION)
        reply(dispatcher, id,
              operation->decide(&request, &body, &error) ? body : reply_failure(&error));
    else if (operation->scope == SCOPE_CANCEL)
        cancel(dispatcher, request.root);
    else if (operation->scope == SCOPE_EPISODE)
        route_to_episode(dispatcher, request.root, line);
    else
        enqueue(dispatcher, operation, request.root, line);
}

static void on_input(void *context)
{
    struct dispatcher *dispatcher = context;
    if (!lines_fill(&dispatcher->input)) {
        dispatcher->input_failed = true;
        error_set(dispatcher->error, ERROR_INVALID, "cannot read the requests: %m");
    }
    for (struct bytes line; lines_next(&dispatcher->input, &line);) {
        if (!line.data || !line_is_blank(line))
            route(dispatcher, line);
        start_queued(dispatcher);
    }
}

/* By a signal, or because nobody is left to read the replies. */
static void on_stop(void *context)
{
    struct dispatcher *dispatcher = context;
    loop_remove(&dispatcher->loop, on_stop, dispatcher);
    dispatcher->stopped = true;
    nursery_cancel(&dispatcher->nursery);
}

static void take_a_turn(struct dispatcher *dispatcher)
{
    size_t backlog = dispatcher->pending_bytes + outlet_backlog(&dispatcher->output);
    if (!dispatcher->input.ended && !dispatcher->stopped && backlog < MOST_BACKLOG_BYTES)
        loop_watch(&dispatcher->loop, STDIN_FILENO, POLLIN, on_input, dispatcher);
    loop_turn(&dispatcher->loop);
    loop_remove(&dispatcher->loop, on_input, dispatcher);
    start_queued(dispatcher);
    /* Building the next cells must not slow a lone run, nor hold up its reply. */
    if (dispatcher->running != 1 && !outlet_backlog(&dispatcher->output) && !dispatcher->stopped &&
        !dispatcher->input.ended)
        spares_refill(&dispatcher->spares);
}

bool serve(struct arena *arena, const struct service *service, struct error *error)
{
    struct dispatcher dispatcher = {
        service, {arena}, .input = {STDIN_FILENO, DOCUMENT_MAX_BYTES}, .error = error};
    dispatcher.output = (struct outlet){&dispatcher.loop, STDOUT_FILENO};
    dispatcher.spares = (struct spares){&dispatcher.loop, &dispatcher.nursery};
    dispatcher.warner = warner_start(arena, service->config, service->notify);
    TAILQ_INIT(&dispatcher.queued);
    TAILQ_INIT(&dispatcher.workers);
    if (!nursery_start(&dispatcher.nursery, supervise_requests, (void *)service, error))
        return false;
    loop_watch(&dispatcher.loop, service->stop, POLLIN, on_stop, &dispatcher);
    loop_watch(&dispatcher.loop, STDOUT_FILENO, 0, on_stop, &dispatcher);
    while (dispatcher.pending_count || outlet_backlog(&dispatcher.output) ||
           !(dispatcher.input.ended || dispatcher.stopped))
        take_a_turn(&dispatcher);

    for (struct worker *worker = TAILQ_FIRST(&dispatcher.workers), *next; worker; worker = next) {
        next = TAILQ_NEXT(worker, others);
        retire(worker);
    }
    spares_free(&dispatcher.spares);
    nursery_stop(&dispatcher.nursery);
    buffer_free(&dispatcher.input.buffer);
    if (dispatcher.input_failed)
        return false;
    return !dispatcher.stopped || dispatcher.input.ended ||
           fail(error, ERROR_INTERNAL, "stopped: every episode was cancelled");
}
