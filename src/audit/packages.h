/* Which of the distribution's packages a file came from. Only dpkg is asked. */
#pragma once

#include "audit/inventory.h"

/* As OSV names this distribution: "Debian:12", "Ubuntu:24.04". NULL for another. */
const char *distribution_find(struct arena *arena);
/* {path: {"name", "version"}} of the source package, for each of `paths` that has one. */
bool packages_find(struct arena *arena, const struct strings *paths, json_t **owners,
                   struct error *error);
/* The makers' part of a package's version: 7.2 of 1:7.2+dfsg-7. */
const char *package_release(struct arena *arena, const char *version);
