/* All that the search for a task's tools may depend on, but for the host's files and what the
 * candidate brings. Whatever is added here must be spelled out in the key. */
#pragma once

#include "schema/config.h"
#include "schema/resolved.h"

struct tool_request {
    const char *command;      /* its program, or NULL */
    const char *rust_version; /* a first argument that starts with `+`, or NULL */
    bool mentions_the_machine, has_network, has_terminal, preloads;
    int cpus;
    int64_t memory;
    struct variables env;
    struct strings tools, host_tools;
    json_t *toolchains;           /* the config's */
    const char *workspace, *home; /* real, or NULL */
    struct strings read, write, protected;
};

/* `grants` has the task's paths, `home` and `protected`. */
struct tool_request tool_request_of(struct arena *arena, const struct task *task,
                                    const struct config *config, const struct resolved *grants);
/* A digest. */
const char *tool_request_key(struct arena *arena, const struct tool_request *request);
