/* An episode: the life of one cell, with all that the ledger says about it. */
#pragma once

#include "episode/state.h"

/* It can be cancelled from now on, and must stay where it is. `plan` may be filled in later. */
void episode_init(struct episode *episode, struct loop *loop, const struct plan *plan,
                  struct episode_options options);

/* The whole pipeline for a task's one command. The result lives in the loop's arena. */
bool episode_run_task(struct episode *episode, struct result *result, struct error *error);

/* The same in steps. Close it also if opening failed. */
bool episode_open(struct episode *episode, struct error *error);
bool episode_patch(struct episode *episode, struct bytes patch, struct error *error);
/* Any number may run at once. Each stays where it is until its `command` is done. */
bool episode_start_command(struct episode_command *run, struct error *error);
/* Once it is: fills in its result. */
bool episode_finish_command(struct episode_command *run, struct error *error);
bool episode_close(struct episode *episode, struct error *error);
/* For `clears_up_later`: removes any mounts and cgroups that closing has left. */
void episode_clear_up(struct episode *episode);

/* Starts the cell that the plan calls for, and grants nothing yet. If the plan is replaced before
 * the episode opens, the cell is used only if the new plan has the same recipe. */
bool episode_build_ahead(struct episode *episode, struct error *error);
/* Does nothing unless there is such a cell. */
void episode_drop_ready_cell(struct episode *episode);

/* A loop_handler, for an episode: ends it with the outcome `cancelled`. */
void episode_cancel(void *context);
/* Says why it has ended, to a request that came after that or was cut short by it. `episode` is
 * NULL if its supervisor is gone. Returns false. */
bool fail_as_ended(const struct episode *episode, struct error *error);
