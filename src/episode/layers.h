/* The supervisor's side of the writable grants: room and content for those that must be copied,
 * and the descriptors by which their changes are later found. */
#pragma once

#include "backends/blueprint.h"
#include "cell/cell.h"

/* Before the cell starts: enlarges its store, so that a copy takes nothing from `disk`. */
bool layers_measure(struct blueprint *blueprint, struct error *error);
/* After it is built, and before anything runs in it. */
bool layers_open(struct arena *arena, struct blueprint *blueprint, const struct cell *cell,
                 struct error *error);
void layers_close(struct layers *layers);

/* Copies the host's side into the folder `to`, as STORE_WRITTEN, owned by the recipe's user. */
bool layer_copy(struct recipe *recipe, const struct layer *layer, int to, struct error *error);

/* The name of a single file's layer in its `view`. In its `host` it has its own. */
static inline const char *layer_view_name(const struct layer *layer, const char *name)
{
    return layer->is_folder ? name : STORE_WRITTEN;
}
