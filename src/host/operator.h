/* The operator's side of this host: their config, and where hutch keeps its own files. */
#pragma once

#include "schema/config.h"

/* `path` and `ledger` are what options named, or NULL. The ceiling's paths come out real, and
 * `protected` gains all that is always protected. */
bool config_load(struct arena *arena, const char *path, const char *ledger, struct config *config,
                 struct error *error);
/* For a process that outlives its reading of the config. */
bool config_has_changed(const struct config *config);
bool config_reload(struct arena *arena, struct config *config, struct error *error);

/* `path` from the current folder. */
bool path_from_here(struct arena *arena, const char *path, const char **absolute,
                    struct error *error);
