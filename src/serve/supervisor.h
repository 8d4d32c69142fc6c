/* A supervisor under `hutch serve`. It gets one request at a time from the dispatcher, a line each,
 * and answers each with a line. */
#pragma once

#include "serve/nursery.h"

/* Between requests it means nothing. During one, it cancels that one. */
#define SUPERVISOR_CANCEL "\n"

/* Its context is the `struct service`. */
supervisor_main supervise_requests;
