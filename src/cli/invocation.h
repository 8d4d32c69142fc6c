/* The task and config that a `run` or `plan` command line means. */
#pragma once

#include "cli/options.h"
#include "schema/config.h"

struct invocation {
    struct command_line line;
    struct config config;
    struct task task;
};

bool invocation_read(struct arena *arena, int argc, char **argv, struct invocation *invocation,
                     struct error *error);
/* By a command line's --config and --ledger. */
bool config_from_options(struct arena *arena, const struct command_line *line,
                         struct config *config, struct error *error);
/* Where the relative paths in a file of tasks start: its folder, or for a stream the current one.
 */
bool folder_of_input(struct arena *arena, const char *path, const char **folder,
                     struct error *error);
