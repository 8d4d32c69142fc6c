/* Files and links that programs expect of any Linux system, made up so that none is the host's. */
#pragma once

#include "schema/envelope.h"
#include "schema/resolved.h"

struct own_file {
    const char *path, *text;
};
struct own_files LIST(struct own_file);

/* Each ends with a NULL path. */
extern const struct own_file own_files[];
extern const struct link own_links[];

/* Files under /proc that describe a machine the size of the envelope. */
struct own_files machine_files(struct arena *arena, const struct envelope *envelope,
                               int64_t boot_time);
