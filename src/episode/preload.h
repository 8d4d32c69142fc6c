/* Preloaded interpreters. A template imports the modules in a cell that holds only the task's
 * tools, and is frozen into an image (src/preload). A candidate's command is then that image, run
 * in a cell that is built and confined as any other. */
#pragma once

#include "episode/running.h"
#include "episode/shelf.h"

/* Its files last as long as the owner's arena. `shelf` may be NULL. If the owner is ended meanwhile
 * there is no image, and no failure either: no command will start. */
bool preload_image(struct running *owner, const char *episode, const struct shelf *shelf,
                   struct cell_image *image, struct error *error);
