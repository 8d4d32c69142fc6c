#include "jobs/unpack.h"

#include <errno.h>

#include "base/fd.h"
#include "host/helper.h"
#include "host/users.h"
#include "instance/command.h"
#include "protocol/unpack.h"
#include "tools/tools.h"
#include "view/image_owners.h"

#define LAYER_IN_CELL "/run/hutch/layer"

enum { COMPLAINT_BYTES = 1024, LAYERS_AN_ARCHIVE = 16 };

static const struct envelope envelope = {.cpu = 2,
                                         .memory = INT64_C(2) << 30,
                                         .wall_time_us = INT64_C(12) * 3600 * 1000000,
                                         .processes = 4,
                                         .disk = 1 << 20,
                                         .stack = DEFAULT_STACK};

bool unpacker_find(struct loop *loop, const struct config *config, struct unpacker *unpacker,
                   struct error *error)
{
    const char *program = helper_path(loop->arena, UNPACK_PROGRAM);
    *unpacker = (struct unpacker){loop, config};
    return program ? program_resolve(loop->arena, program, NULL, &unpacker->tool, error)
                   : fail(error, ERROR_UNAVAILABLE,
                          "this hutch was built without images (install libarchive-dev, and build "
                          "it again)");
}

static bool check_outcome(const struct command *command, struct error *error)
{
    const struct capture *complaint = &command->captures[1];
    if (command->exit_code == 0)
        return true;
    return complaint->total && command->outcome == OUTCOME_EXITED
               ? fail(error, ERROR_INVALID, "%s", complaint->kept.data)
               : fail(error, ERROR_INVALID, UNPACK_PROGRAM " was ended (%s)",
                      outcome_names[command->outcome]);
}

/* It is root in its cell, since a layer's files may be closed to their own owner. */
static bool run(struct arena *arena, const struct unpacker *unpacker, struct cell_spec spec,
                struct command *command, struct error *error)
{
    struct instance instance = instance_new(arena, unpacker->loop);
    spec.config = unpacker->config;
    spec.tier = TIER_CONTAINER;
    spec.envelope = envelope;
    spec.borrowed.path = spec.borrowed.source ? LAYER_IN_CELL : NULL;
    spec.resolved.account = &(struct image_user){0};
    list_push(arena, &spec.resolved.tools, unpacker->tool);
    cell_spec_derive(arena, &spec);
    command->launch.program = unpacker->tool.program;
    command->launch.folder = spec.borrowed.path ?: "/";
    command->captures[1] = (struct capture){.bound = COMPLAINT_BYTES, .keeps = true};
    command->last = true;
    struct error later;
    bool ran = instance_start(&instance, &spec,
                              text_format(arena, "%s-layer", hex_random(arena, 16)), NULL, error) &&
               instance_await(&instance, error) && command_run(arena, &instance, command, error) &&
               check_outcome(command, error);
    return instance_destroy(&instance, AT_LEISURE, ran ? error : &later) && ran;
}

bool unpacker_unpack(const struct unpacker *unpacker, const char *tar, const char *digest,
                     const char *into, struct error *error)
{
    SCOPED_ARENA(scratch);
    long long most = unpacker->config->max_layer_bytes * (digest ? 1 : LAYERS_AN_ARCHIVE);
    const char *words[] = {UNPACK_PROGRAM, "unpack", tar, text_format(scratch, "%lld", most),
                           digest};
    struct cell_spec spec = {.borrowed = {.source = into}};
    list_push(scratch, &spec.resolved.read, tar);
    if (mkdir(into, 0700) != 0)
        return fail(error, ERROR_UNAVAILABLE, "cannot make \"%s\": %m", into);
    return run(scratch, unpacker, spec,
               &(struct command){.launch.arguments = {words, COUNT_OF(words) - !digest}}, error) &&
           (!digest || image_owners_prepare(unpacker->config, into, error));
}

struct output {
    int fd, failure;
    struct command *command;
};

static const struct write_queue *write_output(void *context, struct bytes bytes)
{
    struct output *output = context;
    if (!output->failure && !fd_write_all(output->fd, bytes.data, bytes.size)) {
        output->failure = errno;
        command_interrupt(output->command, OUTCOME_CANCELLED);
    }
    return NULL;
}

static bool pack(const struct unpacker *unpacker, const char *layer, struct users users, int output,
                 struct packed *packed, struct error *error)
{
    SCOPED_ARENA(arena);
    const char *words[] = {UNPACK_PROGRAM, "pack"};
    struct cell_spec spec = {.borrowed = {.source = layer, .read_only = true}};
    spec.resolved.users = users;
    struct command command = {.launch.arguments = {words, COUNT_OF(words)}};
    struct output out = {output, .command = &command};
    command.captures[0] = (struct capture){.forward = write_output, .context = &out};
    bool ran = run(arena, unpacker, spec, &command, error);
    *packed =
        (struct packed){hex_of(unpacker->loop->arena, command.captures[0].digest, DIGEST_BYTES),
                        command.captures[0].total};
    return out.failure ? fail(error, ERROR_UNAVAILABLE, "cannot write: %s", strerror(out.failure))
                       : ran;
}

bool unpacker_pack(const struct unpacker *unpacker, const char *layer, int output,
                   struct packed *packed, struct error *error)
{
    return pack(unpacker, layer, (struct users){0}, output, packed, error);
}

bool unpacker_pack_owned(const struct unpacker *unpacker, const char *layer, int output,
                         struct packed *packed, struct error *error)
{
    struct users users = users_find(unpacker->loop->arena, &(struct config){0});
    return pack(unpacker, layer, users, output, packed, error);
}
