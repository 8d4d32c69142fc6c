#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Moves a new child off the caller's core, so that the two work at once, and leaves it free to run
 * anywhere. A scheduler that packs light loads would queue it behind its parent. False,
 * with errno, only if the child is left with fewer cores than it had. */
bool cores_move_aside(pid_t child);
