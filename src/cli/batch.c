/* hutch batch. The dispatcher splits lines and puts results in order; each task is read, run
 * and answered by a supervisor of its own. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/lines.h"
#include "cli/cli.h"
#include "cli/invocation.h"
#include "episode/limits.h"
#include "serve/assignment.h"
#include "serve/spares.h"
#include "serve/warnings.h"

/* Results wait for the earlier ones. Past either bound, no more tasks are started. */
enum { MOST_WAITING = 4096, MOST_WAITING_BYTES = 64 << 20 };

static const struct option_row options[] = {
    {"jobs", "N", "tasks at a time (default: one for each core)", 'j'},
    CONFIG_OPTION,
    LEDGER_OPTION,
    {0},
};

struct job {
    struct batch *batch;
    int socket; /* -1 once the result is whole */
    struct buffer result;
};

struct batch {
    struct config config;
    const char *folder;
    struct loop loop;
    struct nursery nursery;
    struct spares spares;
    struct shelf shelf;
    struct warner warner;
    struct lines input;
    struct job *jobs; /* a ring, from `printed` up to `started` */
    size_t most_running, running, started, printed, waiting_bytes;
    bool stopping, shows_progress;
    struct error error; /* why it is stopping */
};

static void on_lifeline(void *context)
{
    struct assignment *assigned = context;
    loop_remove(assigned->loop, on_lifeline, assigned);
    episode_cancel(&assigned->episode);
}

/* In the supervisor. After the shape, the socket brings the line's number, then the line. */
static void supervise(void *context, int socket, int lifeline)
{
    const struct batch *batch = context;
    SCOPED_ARENA(arena);
    struct loop loop = {arena};
    struct assignment assigned = {&loop, batch->folder, batch->config};
    struct observer observer = {.notify = report_warning, .shelf = &batch->shelf};
    struct lines from = {socket, SIZE_MAX};
    struct bytes line;
    assignment_start(&assigned, &from, observer);
    size_t number = lines_await(&from, &line) ? strtoul(line.data, NULL, 10) : 0;
    if (!lines_await(&from, &line)) {
        assignment_drop_cell(&assigned);
        return;
    }
    loop_watch(&loop, lifeline, POLLIN, on_lifeline, &assigned);
    struct document document = {0};
    struct result result;
    struct error error;
    bool ran =
        document_parse(arena, line, number, &document, &error) &&
        assignment_plan(&assigned, &document, document.root, "", &error) &&
        episode_run_task(&assigned.episode, &loop, &assigned.plan, observer, &result, &error);
    assignment_drop_cell(&assigned);
    json_t *id = json_object_get(document.root, "id");
    print_json(socket, ran ? result_to_json(id, &result) : failure_to_json(id, &error), &error);
}

static void stop(struct batch *batch)
{
    batch->stopping = true;
    nursery_cancel(&batch->nursery);
}

static void on_stop_signal(void *context)
{
    struct batch *batch = context;
    loop_remove(&batch->loop, on_stop_signal, batch);
    error_set(&batch->error, ERROR_INTERNAL, "cancelled after %zu tasks", batch->started);
    stop(batch);
}

static void fail_job(struct job *job, enum error_kind kind, const char *message)
{
    SCOPED_ARENA(scratch);
    struct error error;
    error_set(&error, kind, "%s", message);
    job->result.size = 0;
    json_append_line(&job->result, arena_keep_json(scratch, failure_to_json(NULL, &error)));
    job->batch->waiting_bytes += job->result.size;
}

static void on_result(void *context)
{
    struct job *job = context;
    char chunk[65536];
    ssize_t size = read(job->socket, chunk, sizeof chunk);
    if (size > 0) {
        buffer_append(&job->result, chunk, (size_t)size);
        if (chunk[size - 1] != '\n')
            return;
        job->batch->waiting_bytes += job->result.size;
    } else {
        fail_job(job, ERROR_INTERNAL, "the task's supervisor died before it gave a result");
    }
    loop_remove(&job->batch->loop, on_result, job);
    fd_close(&job->socket);
    job->batch->running--;
}

static int find_supervisor(struct batch *batch, struct bytes line)
{
    enum { WORTH_READING_TWICE = 64 << 10 };
    SCOPED_BUFFER shape = {0};
    static const char key[] = "\"policy\"";
    json_t *task = line.size < WORTH_READING_TWICE || memmem(line.data, line.size, key, strlen(key))
                       ? json_loadb(line.data, line.size, JSON_ALLOW_NUL, NULL)
                       : NULL;
    warn_of_rules(&batch->warner, batch->input.number, json_object_get(task, "policy"));
    shape_of(task, NULL, &shape);
    json_decref(task);
    return spares_take(&batch->spares, &shape);
}

static void start_job(struct batch *batch, struct bytes line)
{
    SCOPED_ARENA(scratch);
    struct job *job = &batch->jobs[batch->started++ % MOST_WAITING];
    size_t number = batch->input.number;
    *job = (struct job){batch, line.data ? find_supervisor(batch, line) : -1};
    if (!line.data) {
        fail_job(job, ERROR_INVALID,
                 text_format(scratch, "line %zu: longer than the limit of %d bytes", number,
                             DOCUMENT_MAX_BYTES));
    } else if (job->socket < 0 || dprintf(job->socket, "%zu\n", number) < 0 ||
               !fd_write_all(job->socket, line.data, line.size) ||
               !fd_write_all(job->socket, "\n", 1)) {
        fail_job(job, ERROR_INTERNAL, text_format(scratch, "cannot start a supervisor: %m"));
        fd_close(&job->socket);
    } else {
        batch->running++;
        loop_watch(&batch->loop, job->socket, POLLIN, on_result, job);
        spares_refill(&batch->spares);
    }
}

static void print_results(struct batch *batch)
{
    for (struct job *job; batch->printed < batch->started &&
                          (job = &batch->jobs[batch->printed % MOST_WAITING])->socket < 0;) {
        if (!fd_write_all(STDOUT_FILENO, job->result.data, job->result.size)) {
            error_set(&batch->error, ERROR_INTERNAL, "cannot write a result: %m");
            stop(batch);
        }
        batch->waiting_bytes -= job->result.size;
        buffer_free(&job->result);
        batch->printed++;
    }
    if (batch->shows_progress)
        fprintf(stderr, "\rhutch: %zu done, %zu running ", batch->started - batch->running,
                batch->running);
}

static void on_input(void *context)
{
    struct batch *batch = context;
    if (!lines_fill(&batch->input)) {
        error_set(&batch->error, ERROR_INVALID, "cannot read the tasks: %m");
        stop(batch);
    }
}

static bool has_room(const struct batch *batch)
{
    return !batch->stopping && batch->running < batch->most_running &&
           batch->started - batch->printed < MOST_WAITING &&
           batch->waiting_bytes < MOST_WAITING_BYTES;
}

static void dispatch(struct batch *batch)
{
    for (;;) {
        struct bytes line;
        print_results(batch);
        if (has_room(batch) && lines_next(&batch->input, &line)) {
            if (!line.data || !line_is_blank(line))
                start_job(batch, line);
            continue;
        }
        bool wants_input = has_room(batch) && !batch->input.ended;
        if (!wants_input && !batch->running)
            return;
        if (wants_input)
            loop_watch(&batch->loop, batch->input.fd, POLLIN, on_input, batch);
        loop_turn(&batch->loop);
        loop_remove(&batch->loop, on_input, batch);
    }
}

static bool prepare(struct arena *arena, int argc, char **argv, struct batch *batch,
                    struct error *error)
{
    static const struct syntax syntax = {"batch [OPTIONS] FILE   (- is standard input)", options};
    struct command_line line;
    if (!command_line_read(arena, argc, argv, &syntax, &line, error))
        return false;
    if (line.operands.count != 1)
        return fail(error, ERROR_INVALID, "batch takes one file of tasks, or - for standard input");
    const char *path = line.operands.items[0];
    batch->input = (struct lines){.fd = STDIN_FILENO, .longest = DOCUMENT_MAX_BYTES};
    if (!text_equal(path, "-") &&
        (batch->input.fd = arena_keep_fd(arena, open(path, O_RDONLY | O_CLOEXEC))) < 0)
        return fail(error, ERROR_INVALID, "cannot read \"%s\": %m", path);
    return option_jobs(&line, 1, &batch->most_running, error) &&
           shelf_make(arena, &batch->shelf, error) &&
           folder_of_input(arena, path, &batch->folder, error) &&
           config_from_options(arena, &line, &batch->config, error);
}

int command_batch(int argc, char **argv)
{
    SCOPED_ARENA(arena);
    struct batch batch = {.loop = {arena},
                          .shows_progress = isatty(STDERR_FILENO) && !isatty(STDOUT_FILENO)};
    if (!prepare(arena, argc, argv, &batch, &batch.error))
        return report_failure(&batch.error);
    limits_prepare();
    loop_watch(&batch.loop, catch_stop_signals(arena), POLLIN, on_stop_signal, &batch);
    if (!nursery_start(&batch.nursery, supervise, &batch, &batch.error))
        return report_failure(&batch.error);
    batch.jobs = arena_alloc(arena, MOST_WAITING * sizeof *batch.jobs);
    batch.spares = (struct spares){&batch.loop, &batch.nursery};
    batch.warner = warner_start(arena, &batch.config, report_warning);
    dispatch(&batch);
    spares_free(&batch.spares);
    nursery_stop(&batch.nursery);
    buffer_free(&batch.input.buffer);
    if (batch.shows_progress)
        fputs("\n", stderr);
    return batch.stopping ? report_failure(&batch.error) : 0;
}
