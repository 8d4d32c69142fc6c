#include "audit/ranges.h"

#include <stdlib.h>

enum event_kind { INTRODUCED, FIXED, LAST_AFFECTED, LIMIT };
static const char *const event_names[] = {"introduced", "fixed", "last_affected", "limit", NULL};

struct event {
    int kind;
    const char *version;
};
struct events LIST(struct event);

/* "0" is before every version, also one such as 0~20240729. */
static int compare(version_order *order, const char *a, const char *b)
{
    int a_is_floor = text_equal(a, "0"), b_is_floor = text_equal(b, "0");
    return a_is_floor || b_is_floor ? b_is_floor - a_is_floor : order(a, b);
}

static int by_version(const void *a, const void *b, void *order)
{
    const struct event *x = a, *y = b;
    return compare(*(version_order **)order, x->version, y->version) ?: x->kind - y->kind;
}

/* Such as "" or "unfixed". It would sort before every version, and so clear them all. */
static bool is_unplaced(const struct event *event, version_order *order)
{
    return event->kind != INTRODUCED && !text_equal(event->version, "0") &&
           !strchr(event->version, '*') && order(event->version, "") == 0;
}

static bool read_events(struct arena *arena, json_t *range, version_order *order,
                        struct events *events, struct error *error)
{
    size_t index;
    json_t *item;
    bool starts = false;
    json_array_foreach (json_object_get(range, "events"), index, item) {
        void *only = json_object_size(item) == 1 ? json_object_iter(item) : NULL;
        struct event event = {.version = json_string_value(json_object_iter_value(only))};
        if (!event.version)
            return fail(error, ERROR_INVALID, "an event must have one key, with a version");
        json_t *key = arena_keep_json(arena, json_string(json_object_iter_key(only)));
        if (!read_choice(key, event_names, &event.kind, error))
            return fail_within(error, "an event");
        starts |= event.kind == INTRODUCED;
        if (!is_unplaced(&event, order))
            list_push(arena, events, event);
    }
    return starts || fail(error, ERROR_INVALID, "a range has no \"introduced\" event");
}

static bool is_within_limits(const struct events *events, const char *version, version_order *order)
{
    bool limited = false;
    list_each (event, events) {
        if (event->kind != LIMIT)
            continue;
        if (strchr(event->version, '*') || compare(order, version, event->version) < 0)
            return true;
        limited = true;
    }
    return !limited;
}

/* A version that is both a start and an end changes nothing after it: it is either a span of its
 * own, or the joint of two. */
static struct assessment walk(const struct events *sorted, const char *version,
                              version_order *order)
{
    bool open = false, was_open = false;
    const char *introduced = NULL, *fixed = NULL;
    list_each (event, sorted) {
        int position = compare(order, version, event->version);
        bool repeats = introduced && compare(order, introduced, event->version) == 0;
        bool has_ended =
            event->kind == FIXED ? position >= 0 : event->kind == LAST_AFFECTED && position > 0;
        if (event->kind == INTRODUCED && !repeats) {
            introduced = event->version;
            was_open = open;
            open |= position >= 0;
        } else if (has_ended) {
            open = repeats && was_open;
        } else if (event->kind == FIXED && !repeats) {
            fixed = fixed ?: event->version;
        }
    }
    open &= is_within_limits(sorted, version, order);
    return (struct assessment){open ? STANDING_OPEN : STANDING_CLEAR, open ? fixed : NULL};
}

static void prevail(struct assessment *assessment, struct assessment other)
{
    if (other.standing > assessment->standing)
        *assessment = other;
}

static bool assess_range(json_t *range, const char *version, version_order *order,
                         struct assessment *assessment, struct error *error)
{
    static const char *const types[] = {"GIT", "SEMVER", "ECOSYSTEM", NULL};
    SCOPED_ARENA(scratch);
    struct events events = {0};
    int type;
    if (!read_choice(json_object_get(range, "type"), types, &type, error))
        return fail_within(error, "a range's type");
    if (text_equal(types[type], "GIT"))
        return true;
    if (!read_events(scratch, range, order, &events, error))
        return false;
    qsort_r(events.items, events.count, sizeof *events.items, by_version, &order);
    prevail(assessment, walk(&events, version, order));
    return true;
}

bool affected_assess(json_t *affected, const char *version, version_order *order,
                     struct assessment *assessment, struct error *error)
{
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(affected, "ranges"), index, item)
        if (!assess_range(item, version, order, assessment, error))
            return false;
    json_array_foreach (json_object_get(affected, "versions"), index, item) {
        if (!json_is_string(item))
            return fail(error, ERROR_INVALID, "a version must be a string");
        bool listed = order(version, json_string_value(item)) == 0;
        prevail(assessment, (struct assessment){listed ? STANDING_OPEN : STANDING_CLEAR});
    }
    return true;
}
