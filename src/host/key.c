#include "host/key.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"

struct key {
    unsigned char bytes[crypto_auth_hmacsha256_KEYBYTES];
};

/* A cell that is cloned later starts as a copy of this process. */
static void wipe(struct key *key)
{
    sodium_memzero(key, sizeof *key);
}
#define SCOPED_KEY __attribute__((cleanup(wipe))) struct key

/* Of several supervisors that try at once, one succeeds, and none sees half a key. */
static bool store_key(const char *folder, const char *path, const struct key *key)
{
    SCOPED_ARENA(scratch);
    char *draft = text_format(scratch, "%s.XXXXXX", path);
    SCOPED_FD file = folder_make(folder, 0700) ? mkostemp(draft, O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool stored = fd_write_all(file, key, sizeof *key) && fsync(file) == 0 &&
                  (link(draft, path) == 0 || errno == EEXIST);
    return unlink(draft) == 0 && stored;
}

static bool load_key(const char *folder, struct key *key, struct error *error)
{
    randombytes_buf(key, sizeof *key);
    if (!folder)
        return true;
    SCOPED_ARENA(scratch);
    const char *path = path_join(scratch, folder, "key");
    SCOPED_FD file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 && errno == ENOENT && store_key(folder, path, key))
        file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail(error, ERROR_UNAVAILABLE,
                    "cannot keep the operator's key in \"%s\": %m (XDG_STATE_HOME moves it)", path);
    return read(file, key, sizeof *key) == sizeof *key ||
           fail(error, ERROR_UNAVAILABLE,
                "the operator's key \"%s\" is cut short (remove it, and hutch makes another)",
                path);
}

bool keyed_hash(struct arena *arena, const char *state_folder, const char *episode,
                const unsigned char digest[DIGEST_BYTES], const char **hex, struct error *error)
{
    SCOPED_KEY key = {0};
    SCOPED_KEY derived = {0};
    unsigned char hash[crypto_auth_hmacsha256_BYTES];
    if (!load_key(state_folder, &key, error))
        return false;
    crypto_auth_hmacsha256(derived.bytes, (const unsigned char *)episode, strlen(episode),
                           key.bytes);
    crypto_auth_hmacsha256(hash, digest, DIGEST_BYTES, derived.bytes);
    *hex = hex_of(arena, hash, sizeof hash);
    return true;
}
