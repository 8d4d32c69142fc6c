/* CapabilityManifest: all that is in a cell. Its lists are sorted and its paths absolute. */
#pragma once

#include <stdint.h>

#include "schema/json.h"

struct manifest {
    struct strings filesystem_read, filesystem_write, network_destinations, devices, tools, secrets;
    double cpu;
    int64_t memory, wall_time;
};

json_t *manifest_to_json(const struct manifest *manifest);
