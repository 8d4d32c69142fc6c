#include "schema/manifest.h"

json_t *manifest_to_json(const struct manifest *manifest)
{
    return json_pack("{so so so so so so sf sI sI}", "filesystem_read",
                     strings_to_json(&manifest->filesystem_read), "filesystem_write",
                     strings_to_json(&manifest->filesystem_write), "network_destinations",
                     strings_to_json(&manifest->network_destinations), "devices",
                     strings_to_json(&manifest->devices), "tools",
                     strings_to_json(&manifest->tools), "secrets",
                     strings_to_json(&manifest->secrets), "cpu", manifest->cpu, "memory",
                     (json_int_t)manifest->memory, "wall_time", (json_int_t)manifest->wall_time);
}
