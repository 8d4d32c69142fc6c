/* Work on two cores at once. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Moves a new child off the caller's core, so that the two work at once, and leaves it free to run
 * anywhere. A scheduler that packs light loads would queue it behind its parent. False,
 * with errno, only if the child is left with fewer cores than it had. */
bool cores_move_aside(pid_t child);

/* A short-lived process on another core. It shares the caller's memory and descriptors, and so its
 * errno. It must stay where it is until it has been awaited. */
struct errand {
    pid_t pid; /* 0 if there is none */
    _Alignas(16) char stack[16 << 10];
};

/* `flags` are for clone(). Sets errno. */
bool errand_start(struct errand *errand, int (*run)(void *), void *context, int flags);
void errand_await(struct errand *errand);
