/* Replacing an open episode's policy by one that is proved to allow nothing more. */
#pragma once

#include "episode/episode.h"

/* `plan` is the episode's own. `old` is the task's rules so far, or NULL. */
bool episode_narrow(struct episode *episode, struct plan *plan, json_t *old, json_t *rules,
                    struct error *error);
