/* An episode that a harness drives, request by request. */
#pragma once

#include "serve/assignment.h"

struct session {
    struct assignment assigned;
    json_t *policy; /* the task's rules as they now stand, or NULL */
    int64_t commands_left;
    bool cancelled; /* the request that is being served */
};

/* With the task, plan and bounds filled in. On failure it has been closed again. */
bool session_open(struct session *session, struct loop *loop, notifier *notify, json_t **reply,
                  struct error *error);
/* If the episode's `running.ended` is set afterwards, the episode is the caller's to close. */
bool session_serve(struct session *session, const struct document *request, json_t **reply,
                   struct error *error);
