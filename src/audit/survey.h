/* Takes this host's inventory. A runtime that is not installed is not in use, and is left out. */
#pragma once

#include "audit/inventory.h"

bool host_survey(struct arena *arena, const struct config *config, struct inventory *inventory,
                 struct error *error);
