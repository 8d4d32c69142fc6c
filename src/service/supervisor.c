#include "service/supervisor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/lines.h"
#include "service/operations.h"
#include "service/session.h"
#include "service/settings.h"

/* A request from its arrival to its reply. */
struct unanswered {
    TAILQ_ENTRY(unanswered) others;
    struct arena arena;
    uint64_t serial;
    size_t line_number;
    const struct operation *operation;
    struct bytes text;
    struct service_request request;
    bool is_late;
};

struct supervisor {
    struct loop loop;
    struct lines input;
    struct session session;
    TAILQ_HEAD(, unanswered) requests;
    bool finished;
};

static void cancel_request(struct supervisor *supervisor, uint64_t serial)
{
    struct unanswered *each;
    TAILQ_FOREACH (each, &supervisor->requests, others) {
        if (each->serial != serial)
            continue;
        each->request.cancelled = true;
        if (!supervisor->session.is_open)
            episode_cancel(&supervisor->session.episode);
        else if (each->request.run)
            command_interrupt(&each->request.run->command, OUTCOME_CANCELLED);
    }
}

static void queue_request(struct supervisor *supervisor, uint64_t serial, const char *name,
                          size_t line_number, struct bytes text)
{
    struct unanswered *each = allocate(sizeof *each);
    *each = (struct unanswered){.serial = serial,
                                line_number,
                                operation_named(name),
                                .request.session = &supervisor->session};
    each->text = (struct bytes){text_copy(&each->arena, text.data, text.size), text.size};
    TAILQ_INSERT_TAIL(&supervisor->requests, each, others);
}

/* Orders are obeyed at once, whatever request is being served. */
static void take_line(struct supervisor *supervisor, struct bytes line)
{
    SCOPED_ARENA(scratch);
    struct session *session = &supervisor->session;
    char *rest;
    uint64_t serial = strtoull(line.data, &rest, 10);
    const char *name = text_copy(scratch, rest + 1, strcspn(rest + 1, " "));
    size_t line_number = strtoul(rest + 1 + strlen(name), &rest, 10);
    struct bytes text = {rest + 1, line.size - (size_t)(rest + 1 - line.data)};
    if (text_equal(name, ORDER_CANCEL))
        cancel_request(supervisor, serial);
    else if (text_equal(name, ORDER_BUILD_AHEAD))
        session_build_ahead(session, text);
    else if (text_equal(name, ORDER_STOP_CLOCK))
        instance_stop_clock(&session->episode.instance);
    else if (text_equal(name, ORDER_START_CLOCK))
        instance_start_clock(&session->episode.instance);
    else
        queue_request(supervisor, serial, name, line_number, text);
}

static void on_input(void *context)
{
    struct supervisor *supervisor = context;
    struct lines *input = &supervisor->input;
    lines_fill(input);
    for (struct bytes line; !input->ended && lines_next(input, &line);)
        take_line(supervisor, line);
    lines_shrink(input);
    if (!input->ended)
        return;
    loop_remove(&supervisor->loop, on_input, supervisor);
    episode_cancel(&supervisor->session.episode);
}

static void on_lifeline(void *context)
{
    struct supervisor *supervisor = context;
    loop_remove(&supervisor->loop, on_lifeline, supervisor);
    episode_cancel(&supervisor->session.episode);
}

/* The dispatcher may be in no hurry to take it, and an open episode's limits hold meanwhile. */
static void send_reply(struct supervisor *supervisor, uint64_t serial, json_t *id, json_t *body)
{
    SCOPED_BUFFER line = {0};
    buffer_format(&line, "%llu ", (unsigned long long)serial);
    reply_append(&line, id, body);
    int socket = supervisor->input.fd;
    size_t sent = 0;
    do {
        ssize_t size = send(socket, line.data + sent, line.size - sent, MSG_DONTWAIT);
        if (size < 0 && errno != EAGAIN)
            return;
        sent += size > 0 ? (size_t)size : 0;
    } while (sent < line.size &&
             loop_await((struct waiter){&supervisor->loop}, socket, POLLOUT, LOOP_NEVER));
}

/* A task lasts as long as its episode, and anything else as long as its request. */
static bool begin(struct supervisor *supervisor, struct unanswered *each, struct error *error)
{
    struct session *session = &supervisor->session;
    struct document *document = &each->request.document;
    if (!document_parse(session->is_open ? &each->arena : supervisor->loop.arena, each->text,
                        each->line_number, document, error))
        return false;
    if (!each->operation->is_bare)
        document->text = (struct bytes){0}; /* an id says more than a line's number */
    if (session->is_open && session->episode.instance.ended &&
        each->operation->scope != SCOPE_COMMAND)
        return fail_as_ended(&session->episode, error);
    return each->operation->serve(&each->request, error);
}

static bool record_the_outcome(struct episode *episode, bool served, struct error *error)
{
    struct error later;
    if (!ledger_flush(episode->context.ledger, served ? error : &later)) {
        episode_cancel(episode);
        return false;
    }
    if (!served && error->cause && error_blame(error) == BLAME_HOST && episode->instance.ended)
        return fail_as_ended(episode, error); /* init had no answer */
    return served;
}

static bool is_over(const struct supervisor *supervisor)
{
    const struct instance *instance = &supervisor->session.episode.instance;
    return instance->ended && !instance->commands && TAILQ_EMPTY(&supervisor->requests);
}

/* When a request ends an open episode, its reply waits until the cell is destroyed. */
static bool finish(struct supervisor *supervisor, struct error *error)
{
    struct session *session = &supervisor->session;
    supervisor->finished = true;
    episode_drop_ready_cell(&session->episode);
    return !session->is_open || episode_close(&session->episode, error);
}

static void on_due(void *each)
{
    ((struct unanswered *)each)->is_late = true;
}

static void serve(struct supervisor *supervisor, struct unanswered *each)
{
    struct session *session = &supervisor->session;
    struct service_request *request = &each->request;
    operation_handler *resume = request->resume;
    struct error error, later;
    request->resume = NULL;
    bool served = resume ? resume(request, &error) : begin(supervisor, each, &error);
    if (request->resume && request->due_us)
        loop_at(&supervisor->loop, request->due_us, on_due, each);
    if (request->resume)
        return;
    loop_remove(&supervisor->loop, on_due, each);
    TAILQ_REMOVE(&supervisor->requests, each, others);
    if (session->is_open)
        served = record_the_outcome(&session->episode, served, &error);
    if (!session->is_open || is_over(supervisor))
        served = finish(supervisor, served ? &error : &later) && served;
    json_t *root = request->document.root,
           *body = arena_keep_json(&each->arena, request->reply ?: json_object());
    json_t *task = json_object_get(root, "task") ?: json_object_get(root, "submission");
    json_t *id = json_object_get(root, "id") ?: json_object_get(task, "id");
    send_reply(supervisor, each->serial, id,
               served                     ? json_incref(body)
               : each->operation->is_bare ? failure_to_json(NULL, &error)
                                          : reply_failure(&error));
    arena_free(&each->arena);
    free(each);
}

static struct unanswered *next_to_serve(const struct supervisor *supervisor)
{
    struct unanswered *each;
    TAILQ_FOREACH (each, &supervisor->requests, others)
        if (!each->request.resume || each->is_late || each->request.is_due(&each->request))
            break;
    return each;
}

void supervisor_serve(void *context, int socket, int lifeline)
{
    SCOPED_ARENA(arena);
    const struct service_settings *settings = context;
    struct supervisor supervisor = {{arena}, {socket, SIZE_MAX}};
    struct session *session = &supervisor.session;
    struct error error;
    TAILQ_INIT(&supervisor.requests);
    session_init(session, &supervisor.loop, &settings->config, settings->folder,
                 (struct episode_options){.notify = settings->notify,
                                          .templates = &settings->templates,
                                          .resolutions = &settings->resolutions,
                                          .snapshot_scope = settings->snapshot_scope,
                                          .clears_up_later = true});
    session->origin = settings->origin;
    loop_watch(&supervisor.loop, socket, POLLIN, on_input, &supervisor);
    loop_watch(&supervisor.loop, lifeline, POLLIN, on_lifeline, &supervisor);
    while (!supervisor.finished) {
        struct unanswered *next = next_to_serve(&supervisor);
        if (next)
            serve(&supervisor, next);
        else if (is_over(&supervisor) && (session->is_open || supervisor.input.ended))
            finish(&supervisor, &error);
        else
            loop_turn(&supervisor.loop);
    }
    if (session->is_open && !fail_as_ended(&session->episode, &error))
        send_reply(&supervisor, 0, NULL, reply_failure(&error));
    episode_clear_up(&session->episode);
    live_commands_free(&session->live);
    buffer_free(&supervisor.input.buffer);
}
