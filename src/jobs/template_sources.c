#include "jobs/template_sources.h"

#include <errno.h>
#include <sodium.h>
#include <unistd.h>

#include "host/observations.h"
#include "protocol/frozen.h"

#define PLACE ((off_t)offsetof(struct image_header, sources))

struct survey {
    struct image_sources sources; /* with the digest as it is now */
    bool has_lately_changed;
};

static bool survey_sources(int image, struct image_sources sources, struct moment start,
                           struct survey *survey)
{
    SCOPED_ARENA(scratch);
    errno = EBADMSG;
    if (sources.size > IMAGE_MAX_SOURCES_BYTES)
        return false;
    char *paths = arena_alloc(scratch, sources.size + 1);
    if (pread(image, paths, sources.size, (off_t)sources.offset) != (ssize_t)sources.size)
        return false;
    *survey = (struct survey){sources};
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, sizeof sources.digest);
    for (const char *path = paths; path < paths + sources.size; path += strlen(path) + 1) {
        struct appearance seen = appearance_of(SEEN_CONTENT, path);
        crypto_generichash_update(&hash, (const unsigned char *)&seen, sizeof seen);
        survey->has_lately_changed |= !appearance_is_settled(&seen, start);
    }
    return crypto_generichash_final(&hash, survey->sources.digest, sizeof sources.digest) == 0;
}

/* A file that has only just changed may have been read before that, so then there is no digest. */
bool template_sources_stamp(int image, struct moment start)
{
    struct image_sources sources;
    struct survey survey;
    if (pread(image, &sources, sizeof sources, PLACE) != sizeof sources ||
        !survey_sources(image, sources, start, &survey))
        return false;
    if (survey.has_lately_changed)
        memset(survey.sources.digest, 0, sizeof sources.digest);
    return pwrite(image, &survey.sources, sizeof sources, PLACE) == sizeof sources;
}

bool template_sources_hold(int image)
{
    struct image_sources sources;
    struct survey survey;
    return pread(image, &sources, sizeof sources, PLACE) == sizeof sources &&
           survey_sources(image, sources, moment_now(), &survey) &&
           memcmp(sources.digest, survey.sources.digest, sizeof sources.digest) == 0;
}
