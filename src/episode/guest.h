/* The supervisor's hold on a guest: the porter, which stands in for init as the one who runs the
 * candidate's commands. Its reports come from the guest's kernel, and are taken as hostile. */
#pragma once

#include "backends/blueprint.h"
#include "base/loop.h"
#include "cell/cell.h"

/* Starts the porter in the built `cell`, and turns the loop until the guest is ready. `porter` then
 * serves for cell_spawn(), cell_kill_command() and cell_read_report(). Destroy it even on failure.
 */
bool guest_boot(struct loop *loop, const struct blueprint *blueprint, const struct cell *cell,
                struct cell *porter, struct error *error);
