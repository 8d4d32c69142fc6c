/* The one task of a supervisor, and its episode. The task is always planned afresh, under the
 * config as it then is. A cell that was built ahead is used only if nothing that it was built from
 * has changed since, and the task has its recipe. */
#pragma once

#include "base/stamp.h"
#include "episode/episode.h"
#include "service/live.h"

struct session {
    const char *folder; /* where relative paths start unless the task comes with a folder */
    struct config config;
    struct task task;
    struct plan plan;
    struct episode episode;

    struct LIST(struct stamp) stamps; /* of the host's paths in a cell built ahead */
    int mounts;                       /* ready once the host's mount table has changed */

    const char *origin; /* the real file that its request was read from, or NULL */

    bool is_open;   /* a harness drives the episode, request by request */
    json_t *policy; /* the task's rules as they now stand, or NULL */
    int64_t commands_left;
    struct live_commands live;
};

void session_init(struct session *session, struct loop *loop, const struct config *config,
                  const char *folder, struct episode_options options);
/* Fills in `task` and `plan`. `folder` is "" for the usual one. */
bool session_read_task(struct session *session, const struct document *document, json_t *task,
                       const char *folder, struct error *error);
/* The same, for a task that has been read. */
bool session_plan(struct session *session, struct task task, struct error *error);
/* Runs its one command. `sandbox` is the harness's switch, or NULL. */
bool session_run(struct session *session, const char *sandbox, struct result *result,
                 struct error *error);
/* The reply for a command of its open episode that is done. */
bool session_finish_command(struct episode_command *run, json_t **reply, struct error *error);
/* Builds a cell for a task of this shape. What fails here fails again for the task, which is told.
 */
void session_build_ahead(struct session *session, struct bytes line);
