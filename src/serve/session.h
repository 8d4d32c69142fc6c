/* An episode that a harness drives, request by request. */
#pragma once

#include "episode/episode.h"

struct session {
    struct task task;
    struct plan plan;
    struct episode episode;
    json_t *policy; /* the task's rules as they now stand, or NULL */
    int64_t commands_left;
};

/* With the task, plan and bounds filled in. On failure it has been closed again. */
bool session_open(struct session *session, struct loop *loop, notifier *notify, json_t **reply,
                  struct error *error);
/* If `episode.running.ended` is set afterwards, the episode is the caller's to close. */
bool session_serve(struct session *session, const struct document *request, json_t **reply,
                   struct error *error);
