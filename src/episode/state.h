/* What an episode consists of. */
#pragma once

#include "egress/egress.h"
#include "egress/ports.h"
#include "jobs/compile.h"
#include "jobs/git.h"
#include "jobs/template_cache.h"
#include "tools/resolution_cache.h"

/* Receives a released stream as it is written, and returns the queue that it waits in. */
typedef const struct write_queue *stream_shower(void *context, enum stream stream,
                                                struct bytes bytes);

/* What the caller wants to hear of while the episode runs, and what it lends. Each may be NULL. */
struct episode_options {
    stream_shower *show;
    void *show_context;
    notifier *notify;                           /* of each refusal whose fallback is `notify` */
    const struct template_cache *templates;     /* for preloaded interpreters to be shared in */
    const struct resolution_cache *resolutions; /* and tools that were found */
    const char *snapshot_scope;                 /* of the serve that its snapshots go with */
    struct cell_network *network;               /* started early */
    struct lookups *lookups;                    /* takes the paths that the command lacked */
    struct arena *arena;                        /* for all its memory, in place of the loop's */
    struct window window;                       /* of a terminal for a task's command */
    /* Hears of that command, and then of NULL when it is done. */
    void (*on_command)(void *show_context, struct command *command);
    bool clears_up_later; /* by episode_clear_up(), once a task's result is on its way */
    bool tolerates_drift; /* a diff against what the host has now is better than none */
};

struct episode {
    struct episode_context context;
    struct episode_options options;
    struct instance instance;
    struct guard guard;
    struct egress *egress;
    struct ports *ports;
    struct inventories *inventories;
    struct strings downloaded; /* targets on the host, whose links the candidate chose */
    struct git git;
    struct compiler compiler;
    struct cell_image image; /* of the preloaded interpreter, if the task asks for one */
    bool cancelled;          /* from outside, so that it waits for nothing more */
    bool owners_are_checked;
    bool built_ahead; /* its cell was, and no task has been given it yet */
};

/* A command of the candidate's, on its way from a request to a result. */
struct episode_command {
    struct arena *arena; /* for the result */
    struct episode *episode;
    struct strings sinks;
    stream_shower *show; /* may be NULL */
    void *show_context;
    struct command command;
    struct result result;
    bool has_drifted;
    bool is_cut_off[STREAM_COUNT]; /* the label has stopped it while it was being shown */
    struct label label;            /* the cell's, no older than the bytes in hand */
};
