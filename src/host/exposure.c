#include "host/exposure.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"

static bool find_file(struct arena *arena, const struct config *config, const char **path,
                      struct error *error)
{
    if (!config->state_folder)
        return fail(error, ERROR_UNAVAILABLE,
                    "there is no home folder for the audit's verdict (set XDG_STATE_HOME)");
    *path = path_join(arena, config->state_folder, "exposure.json");
    return true;
}

/* By a rename, so that a run sees the old verdict or the new. */
bool exposure_save(const struct config *config, const struct exposure *exposure,
                   struct error *error)
{
    SCOPED_ARENA(scratch);
    const char *path;
    if (!find_file(scratch, config, &path, error))
        return false;
    json_t *verdict = json_pack("{sI}", "good_until", (json_int_t)exposure->good_until);
    for (enum tier tier = 0; tier <= TIER_MICROVM; tier++)
        json_object_set_new(verdict, tier_names[tier], json_string(exposure->by[tier] ?: ""));
    SCOPED_BUFFER line = {0};
    json_append_line(&line, arena_keep_json(scratch, verdict));
    char *draft = text_format(scratch, "%s.XXXXXX", path);
    SCOPED_FD fd = folder_make(config->state_folder, 0700) ? mkostemp(draft, O_CLOEXEC) : -1;
    if (fd >= 0 && fd_write_all(fd, line.data, line.size) && rename(draft, path) == 0)
        return true;
    error_set(error, ERROR_UNAVAILABLE, "cannot write \"%s\": %m", path);
    if (fd >= 0)
        unlink(draft);
    return false;
}

static bool read_verdict(const json_t *verdict, struct exposure *exposure, struct error *error)
{
    for (enum tier tier = 0; tier <= TIER_MICROVM; tier++) {
        const char *id = json_string_value(json_object_get(verdict, tier_names[tier]));
        if (!id)
            return fail(error, ERROR_INVALID, "it says nothing of the %s tier", tier_names[tier]);
        exposure->by[tier] = *id ? id : NULL;
    }
    exposure->good_until = json_integer_value(json_object_get(verdict, "good_until"));
    return true;
}

bool exposure_load(struct arena *arena, const struct config *config, struct exposure *exposure,
                   struct error *error)
{
    const char *path;
    struct document document;
    struct error cause;
    if (!find_file(arena, config, &path, error))
        return false;
    if (!document_load(arena, path, &document, &cause) ||
        !read_verdict(document.root, exposure, &cause))
        return fail(error, ERROR_UNAVAILABLE,
                    "audit: the config needs a verdict (run `hutch audit --save`): %s",
                    cause.message);
    return time(NULL) < exposure->good_until ||
           fail(error, ERROR_UNAVAILABLE,
                "audit: the verdict ran out on %s, with its records or a waiver (refresh them, and "
                "run `hutch audit --save`)",
                date_to_text(arena, exposure->good_until));
}
