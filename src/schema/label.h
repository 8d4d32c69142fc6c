/* DataLabel: where data came from, how sensitive it is, and the sinks that it may reach. */
#pragma once

#include "schema/json.h"

enum sensitivity { SENSITIVITY_PUBLIC, SENSITIVITY_SENSITIVE };
extern const char *const sensitivity_names[];

#define LABEL_NO_SOURCE "unlabelled" /* how an empty list of sources is written */

/* Zero allows no sink. The label of unlabelled data is label_public(). */
struct label {
    struct strings sources; /* sorted; several only after a join */
    enum sensitivity sensitivity;
    struct strings sinks; /* sorted */
};

struct labelled_path {
    const char *path; /* as written */
    struct label label;
};
struct labelled_paths LIST(struct labelled_path);

/* A list of `stdout`, `stderr`, `diff`, `file:PATH`, `net:HOST:PORT`, `tool:NAME` and the families
 * that sink_covers() knows. Host names come out in lower case, IPv6 addresses in brackets and in
 * their shortest form, and paths tidy. */
field_reader read_sinks;          /* struct strings */
field_reader read_label;          /* struct label */
field_reader read_labelled_paths; /* struct labelled_paths, added to, from {path: DataLabel} */

/* A DataLabel. Joined sources are written with commas between them. */
json_t *label_to_json(const struct label *label);
