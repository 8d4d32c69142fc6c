/* The process that `hutch serve` is. It holds no cell: it answers the pure decisions itself, and
 * routes every other request to a supervisor, one request at a time for each. */
#pragma once

#include "episode/shelf.h"
#include "schema/config.h"

struct service {
    const struct config *config;
    const char *folder; /* where relative paths start unless a request says otherwise */
    size_t most_running;
    void (*notify)(const char *format, ...) PRINTF_LIKE(1); /* tells the operator */
    struct shelf shelf;
    int stop; /* ready once hutch has been asked to stop */
};

/* Serves standard input until it ends. False if it was stopped before then. */
bool serve(struct arena *arena, const struct service *service, struct error *error);
