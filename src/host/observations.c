#include "host/observations.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <unistd.h>

#include "base/fd.h"

enum { MOST_OBSERVATIONS = 2048, SETTLED_AFTER_NS = 2000000000 /* the coarsest tick, FAT's */ };

struct appearance appearance_of(enum observation_kind kind, const char *path)
{
    struct stat status;
    if (kind == SEEN_EXECUTABLE)
        return (struct appearance){access(path, X_OK) == 0 ? 0 : errno};
    if (fstatat(AT_FDCWD, path, &status, kind == SEEN_ENTRY ? AT_SYMLINK_NOFOLLOW : 0) != 0)
        return (struct appearance){errno};
    struct appearance seen = {0, (int64_t)status.st_dev, (int64_t)status.st_ino, status.st_mode};
    if (kind == SEEN_CONTENT || !S_ISDIR(status.st_mode)) {
        seen.size = status.st_size;
        seen.changed_ns = nanoseconds(status.st_ctim);
    }
    return seen;
}

/* A time far ahead is from before the clock was set back, or of another machine's clock. */
bool appearance_is_settled(const struct appearance *seen, struct moment start)
{
    return seen->changed_ns <= start.ns - SETTLED_AFTER_NS ||
           seen->changed_ns > moment_now().ns + SETTLED_AFTER_NS;
}

static int compare_observations(const void *first, const void *second)
{
    const struct observation *a = first, *b = second;
    return (int)a->kind - (int)b->kind ?: strcmp(a->path, b->path);
}

static void remember(struct observations *observations, struct observation observation)
{
    struct arena *arena = observations->arena;
    observations->are_incomplete |= observations->all.count == MOST_OBSERVATIONS;
    if (observations->are_incomplete)
        return;
    struct observation *kept = arena_new(arena, struct observation);
    *kept = observation;
    kept->path = text_copy(arena, observation.path, strlen(observation.path));
    list_push(arena, &observations->all, kept);
    tsearch(kept, &observations->index, compare_observations);
}

struct appearance observe(struct observations *observations, enum observation_kind kind,
                          const char *path)
{
    struct observation observation = {path, kind};
    struct observation *const *known =
        tfind(&observation, &observations->index, compare_observations);
    observation.appearance = known ? (*known)->appearance : appearance_of(kind, path);
    if (!known)
        remember(observations, observation);
    errno = (int)observation.appearance.failure;
    return observation.appearance;
}

static void leave_to_the_arena(void *observation)
{
}

void observations_end(struct observations *observations)
{
    tdestroy(observations->index, leave_to_the_arena);
    observations->index = NULL;
}

void observations_note_failure(struct observations *observations)
{
    observations->are_incomplete |= errno != ENOENT && errno != ENOTDIR && errno != EACCES;
}

/* glob() passes its callbacks no context. An older glibc declares that it calls none, and the
 * compiler would then drop the store. */
static struct observations *volatile of_the_glob;

static void *open_for_glob(const char *path)
{
    observe(of_the_glob, SEEN_CONTENT, path);
    DIR *folder = opendir(path);
    if (!folder)
        observations_note_failure(of_the_glob);
    return folder;
}

static struct dirent *read_for_glob(void *folder)
{
    return readdir(folder);
}

static void close_for_glob(void *folder)
{
    closedir(folder);
}

static int stat_for_glob(const char *path, struct stat *status)
{
    observe(of_the_glob, SEEN_CONTENT, path);
    return stat(path, status);
}

static int lstat_for_glob(const char *path, struct stat *status)
{
    observe(of_the_glob, SEEN_ENTRY, path);
    return lstat(path, status);
}

int observe_matches(struct observations *observations, const char *pattern, glob_t *matches)
{
    *matches = (glob_t){.gl_opendir = open_for_glob,
                        .gl_readdir = read_for_glob,
                        .gl_closedir = close_for_glob,
                        .gl_stat = stat_for_glob,
                        .gl_lstat = lstat_for_glob};
    of_the_glob = observations;
    int result = glob(pattern, GLOB_ALTDIRFUNC, NULL, matches);
    of_the_glob = NULL;
    return result;
}

static bool is_local(const struct observation *observation, struct moment start)
{
    SCOPED_FD fd = open(observation->path,
                        O_PATH | O_CLOEXEC | (observation->kind == SEEN_ENTRY ? O_NOFOLLOW : 0));
    return fd >= 0 && moment_on(start, fd).is_local;
}

bool observations_are_reliable(const struct observations *observations, struct moment start)
{
    int64_t local_device = 0;
    list_each (each, &observations->all) {
        const struct appearance *seen = &(*each)->appearance;
        if (!seen->changed_ns)
            continue;
        if (!appearance_is_settled(seen, start) ||
            (seen->device != local_device && !is_local(*each, start)))
            return false;
        local_device = seen->device;
    }
    return !observations->are_incomplete;
}

bool observation_holds(const struct observation *observation)
{
    struct appearance now = appearance_of(observation->kind, observation->path);
    return memcmp(&now, &observation->appearance, sizeof now) == 0;
}
