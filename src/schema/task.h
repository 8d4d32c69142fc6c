/* A task as the harness wrote it: checked for form, not yet against this host. */
#pragma once

#include "schema/envelope.h"

enum hostility { HOSTILITY_UNTRUSTED, HOSTILITY_HOSTILE, HOSTILITY_ARBITRARY };
extern const char *const hostility_names[];
field_reader read_hostility;

struct variable {
    const char *name, *value;
};
struct variables LIST(struct variable);
field_reader read_variables;

struct named_content {
    const char *path;
    struct bytes content;
};
struct named_contents LIST(struct named_content);

struct task {
    json_t *id; /* NULL if it has none */
    struct strings command;
    const char *workspace; /* NULL for an empty one; host paths are absolute */
    struct named_contents files;
    struct bytes patch, input;
    const char *patch_source, *input_source; /* the host files that options read them from */
    struct variables env;
    struct strings tools, read, write, network, devices, secrets, release;
    json_t *labels, *policy;
    enum hostility hostility;
    struct envelope envelope;
};

/* Relative host paths start from `folder`, which is absolute. */
bool task_read(const struct document *document, json_t *object, const char *folder,
               struct task *task, struct error *error);
