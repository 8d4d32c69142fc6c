/* The replies of `hutch serve`. */
#pragma once

#include "schema/json.h"

/* The first rows of every request's field table. The dispatcher has dealt with them. */
field_reader read_routing;
/* clang-format off */
#define ROUTING_FIELDS {"id", read_routing}, {"op", read_routing}
#define EPISODE_FIELDS ROUTING_FIELDS, {"episode", read_routing}
/* clang-format on */

/* Appends a line of `id` and the members of `body`, which it takes over. `id` may be NULL. */
void reply_append(struct buffer *line, json_t *id, json_t *body);
json_t *reply_failure(const struct error *error);
