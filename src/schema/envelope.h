/* The resources that a cell may draw. */
#pragma once

#include <stdint.h>

#include "schema/json.h"

struct envelope {
    double cpu;         /* cores */
    int64_t memory;     /* bytes */
    int64_t wall_time;  /* seconds */
    int64_t processes;  /* and threads */
    int64_t disk;       /* bytes */
    int64_t max_output; /* bytes of each stream */
};

/* Each takes a number, or a string as people type one, and refuses what is out of range. */
field_reader read_cores;     /* double */
field_reader read_memory;    /* int64_t: "512M", "2GiB" */
field_reader read_disk;      /* int64_t */
field_reader read_size;      /* int64_t, may be zero */
field_reader read_seconds;   /* int64_t: "30s", "5m" */
field_reader read_processes; /* int64_t */

/* As a task would write it: "512M". */
const char *size_to_text(struct arena *arena, int64_t bytes);
