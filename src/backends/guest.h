/* What the two tiers with a guest kernel share. See guest/protocol.h. */
#pragma once

#include "backends/backend.h"
#include "guest/protocol.h"

/* Refuses what no guest can have, and puts hutch-guest in the cell. The porter is to start a
 * runtime of this `kind`, whose command the caller then appends to `blueprint->porter`. */
bool guest_prepare(struct arena *arena, const struct plan *plan, const char *kind,
                   struct blueprint *blueprint, struct error *error);

/* Puts a runtime in the cell, out of the guest's sight, and appends what runs it to the porter's
 * command.
 */
void runtime_add(struct arena *arena, const struct resolved_tool *tool,
                 struct blueprint *blueprint);
/* Puts the host's `source` at `path`, read-only. */
void runtime_add_file(struct arena *arena, struct blueprint *blueprint, const char *path,
                      const char *source);
/* Appends words, which spaces part, to the porter's command. */
void runtime_add_words(struct arena *arena, struct blueprint *blueprint, const char *words);

/* gvisor.c: finds runsc on the host, outside `distrusted`. */
bool runsc_find(struct arena *arena, const struct config *config, const struct strings *distrusted,
                struct resolved_tool *runsc, struct error *error);
