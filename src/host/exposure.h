/* The last audit's verdict, in the state folder. Reading a dump of advisories takes seconds, so a
 * run reads only this, and only if the config asks it to mind exposed tiers. */
#pragma once

#include "control/exposure.h"

bool exposure_save(const struct config *config, const struct exposure *exposure,
                   struct error *error);
/* Fails if there is none, or if it has run out. */
bool exposure_load(struct arena *arena, const struct config *config, struct exposure *exposure,
                   struct error *error);
