#include "tools/resolution_cache.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/loop.h"

enum { SLOT_COUNT = 512, SLOT_BYTES = 128 << 10, KEPT_US = 60000000 };

/* No lock is taken, so a reader may meet a slot that is half written. */
struct slot_head {
    char key[DIGEST_DIGITS];
    unsigned char checksum[crypto_generichash_BYTES_MIN]; /* of the key and the rest */
    int64_t kept_us;
    size_t size;
};

/* One description of the format serves to write it and to read it. */
struct tape {
    struct buffer *written; /* NULL while it is read */
    struct arena *arena;
    const char *unread;
};

struct observation_list LIST(struct observation);

static void pass_bytes(struct tape *tape, void *bytes, size_t size)
{
    if (tape->written) {
        buffer_append(tape->written, bytes, size);
    } else {
        memcpy(bytes, tape->unread, size);
        tape->unread += size;
    }
}

static void pass_text(struct tape *tape, const char **text)
{
    bool is_there = *text;
    pass_bytes(tape, &is_there, sizeof is_there);
    if (is_there && tape->written) {
        buffer_append(tape->written, *text, strlen(*text) + 1);
    } else if (is_there) {
        *text = tape->unread;
        tape->unread += strlen(*text) + 1;
    }
}

/* Passes its length, and then runs the statement that follows for each `item`. */
#define pass_each(item, tape, list)                                                                \
    pass_bytes(tape, &(list)->count, sizeof(list)->count);                                         \
    if (!(tape)->written && (list)->count)                                                         \
        (list)->items = arena_alloc((tape)->arena, (list)->count * sizeof *(list)->items);         \
    list_each (item, list)

static void pass_texts(struct tape *tape, struct strings *texts)
{
    pass_each (text, tape, texts)
        pass_text(tape, text);
}

static void pass_pair(struct tape *tape, const char **first, const char **second)
{
    pass_text(tape, first);
    pass_text(tape, second);
}

static void pass_tool(struct tape *tape, struct resolved_tool *tool)
{
    pass_pair(tape, &tool->name, &tool->program);
    pass_bytes(tape, &tool->asked_for, sizeof tool->asked_for);
    struct strings *lists[] = {&tool->read, &tool->search_path, &tool->devices, &tool->needs,
                               &tool->chosen};
    array_each (list, lists)
        pass_texts(tape, *list);
    pass_each (link, tape, &tool->links)
        pass_pair(tape, &link->path, &link->target);
    pass_each (variable, tape, &tool->env)
        pass_pair(tape, &variable->name, &variable->value);
    pass_each (launcher, tape, &tool->launchers)
        pass_pair(tape, &launcher->name, &launcher->script);
}

static void pass_all(struct tape *tape, struct resolution *resolution,
                     struct observation_list *seen)
{
    pass_each (tool, tape, &resolution->tools)
        pass_tool(tape, tool);
    pass_pair(tape, &resolution->program, &resolution->program_file);
    pass_texts(tape, &resolution->options);
    pass_texts(tape, &resolution->interpreter);
    pass_texts(tape, &resolution->sought);
    pass_each (observation, tape, seen) {
        pass_text(tape, &observation->path);
        pass_bytes(tape, &observation->kind, sizeof observation->kind);
        pass_bytes(tape, &observation->appearance, sizeof observation->appearance);
    }
}

static off_t place_of(const char *key)
{
    char digits[8] = {0};
    return strtol(memcpy(digits, key, sizeof digits - 1), NULL, 16) % SLOT_COUNT * SLOT_BYTES;
}

static void set_checksum(struct slot_head *head, const char *rest)
{
    crypto_generichash(head->checksum, sizeof head->checksum, (const unsigned char *)rest,
                       head->size, (const unsigned char *)head->key, sizeof head->key);
}

bool resolution_cache_make(struct arena *arena, struct resolution_cache *cache, struct error *error)
{
    cache->slots = arena_keep_fd(arena, memfd_create("resolutions", MFD_CLOEXEC));
    return cache->slots >= 0 || fail_errno(error, "cannot make a file in memory");
}

/* The key is checked first, so that no other task's paths come into this supervisor's memory. */
static const char *read_slot(struct arena *arena, const struct resolution_cache *cache,
                             const char *key)
{
    struct slot_head head;
    off_t place = place_of(key);
    if (pread(cache->slots, &head, sizeof head, place) != sizeof head ||
        memcmp(head.key, key, sizeof head.key) != 0 || head.size > SLOT_BYTES ||
        monotonic_us() - head.kept_us > KEPT_US)
        return NULL;
    char *rest = arena_alloc(arena, head.size);
    if (pread(cache->slots, rest, head.size, place + (off_t)sizeof head) != (ssize_t)head.size)
        return NULL;
    struct slot_head expected = head;
    set_checksum(&expected, rest);
    if (memcmp(head.checksum, expected.checksum, sizeof head.checksum) == 0)
        return rest;
    explicit_bzero(rest, head.size);
    return NULL;
}

bool resolution_recall(struct arena *arena, const struct resolution_cache *cache, const char *key,
                       struct resolution *resolution)
{
    struct tape tape = {.arena = arena, .unread = read_slot(arena, cache, key)};
    struct observation_list seen = {0};
    if (!tape.unread)
        return false;
    *resolution = (struct resolution){0};
    pass_all(&tape, resolution, &seen);
    list_each (observation, &seen)
        if (!observation_holds(observation))
            return false;
    return true;
}

void resolution_keep(const struct resolution_cache *cache, const char *key,
                     struct resolution resolution, const struct observations *observations)
{
    SCOPED_BUFFER slot = {0};
    struct slot_head head = {.kept_us = monotonic_us()};
    struct observation_list seen = {0};
    list_each (observation, &observations->all)
        list_push(observations->arena, &seen, **observation);
    buffer_append(&slot, &head, sizeof head);
    pass_all(&(struct tape){&slot}, &resolution, &seen);
    if (slot.size > SLOT_BYTES)
        return;
    head.size = slot.size - sizeof head;
    memcpy(head.key, key, sizeof head.key);
    set_checksum(&head, slot.data + sizeof head);
    memcpy(slot.data, &head, sizeof head);
    (void)!pwrite(cache->slots, slot.data, slot.size, place_of(key));
}
