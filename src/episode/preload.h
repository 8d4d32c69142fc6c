/* Preloaded interpreters. A template imports the modules in a cell that holds only the task's
 * tools, and is frozen into an image (src/preload). A candidate's command is then that image, run
 * in a cell that is built and confined as any other. */
#pragma once

#include "episode/running.h"
#include "episode/shelf.h"

/* A sealed file that lasts as long as the owner's arena. `shelf` may be NULL. */
bool preload_image(struct running *owner, const char *episode, const struct shelf *shelf,
                   int *image, struct error *error);
