/* hutch serve */
#include <unistd.h>

#include "base/suspension.h"
#include "cli/cli.h"
#include "cli/invocation.h"
#include "episode/limits.h"
#include "host/operator.h"
#include "schema/result.h"
#include "serve/dispatcher.h"

static const struct option_row options[] = {
    {"jobs", "N", "runs at a time; the rest wait (default: four for each core)", 'j'},
    CONFIG_OPTION,
    LEDGER_OPTION,
    {0},
};

/* A client reads only the replies, so it is told there too. */
static int refuse_to_start(const struct error *error)
{
    print_json(STDOUT_FILENO, failure_to_json(NULL, error), &(struct error){0});
    return report_failure(error);
}

int command_serve(int argc, char **argv)
{
    SCOPED_ARENA(arena);
    static const struct syntax syntax = {
        "serve [OPTIONS]   (JSON lines on standard input and output)", options};
    struct command_line line;
    struct config config;
    struct service service = {.config = &config, .notify = report_warning};
    struct error error;
    if (!command_line_read(arena, argc, argv, &syntax, &line, &error) ||
        (line.operands.count && !fail(&error, ERROR_INVALID, "serve takes only options")) ||
        !option_jobs(&line, 4, &service.most_running, &error) ||
        !config_from_options(arena, &line, &config, &error) ||
        !shelf_make(arena, &service.shelf, &error) ||
        !path_from_here(arena, ".", &service.folder, &error))
        return refuse_to_start(&error);
    limits_prepare();
    service.stop = catch_stop_signals(arena);
    suspension_defer(); /* the supervisor of an open episode waits for its reply to be read */
    return serve(arena, &service, &error) ? 0 : report_failure(&error);
}
