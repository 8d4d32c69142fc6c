#include "control/provenance.h"

#include <stdlib.h>

#include "base/path.h"

struct label label_public(void)
{
    static const char *const every_sink[] = {"*"};
    /* With no spare capacity, a push copies the list first. */
    return (struct label){.sinks = {(const char **)every_sink, 1, 1}};
}

bool sink_covers(const char *family, const char *sink)
{
    const char *domain = text_after(family, "net:*.");
    if (domain)
        return text_after(sink, "net:") && text_ends_with(sink, domain - 1);
    const char *star = strchr(family, '*');
    return star ? strncmp(family, sink, star - family) == 0 : text_equal(family, sink);
}

bool sinks_allow(const struct strings *sinks, const char *sink)
{
    list_each (family, sinks)
        if (sink_covers(*family, sink))
            return true;
    return false;
}

bool label_allows(const struct label *label, const char *sink)
{
    return sinks_allow(&label->sinks, sink);
}

static bool covered_by_another(const struct strings *sinks, const char *const *sink)
{
    list_each (family, sinks)
        if (family != sink && sink_covers(*family, *sink))
            return true;
    return false;
}

/* In its shortest form, so that equal sets are equal lists. */
static struct strings intersect(struct arena *arena, const struct strings *a,
                                const struct strings *b)
{
    struct strings shared = {0}, shortest = {0};
    list_each (sink, a)
        if (sinks_allow(b, *sink))
            list_push(arena, &shared, *sink);
    list_each (sink, b)
        if (sinks_allow(a, *sink))
            list_push(arena, &shared, *sink);
    strings_sort_unique(&shared);
    list_each (sink, &shared)
        if (!covered_by_another(&shared, sink))
            list_push(arena, &shortest, *sink);
    return shortest;
}

struct label label_join(struct arena *arena, const struct label *a, const struct label *b)
{
    struct label joined = {
        .sensitivity = a->sensitivity > b->sensitivity ? a->sensitivity : b->sensitivity,
        .sinks = intersect(arena, &a->sinks, &b->sinks),
    };
    strings_extend(arena, &joined.sources, &a->sources);
    strings_extend(arena, &joined.sources, &b->sources);
    strings_sort_unique(&joined.sources);
    return joined;
}

bool label_includes(const struct label *label, const struct label *other)
{
    list_each (source, &other->sources)
        if (!strings_contain(&label->sources, *source))
            return false;
    list_each (sink, &label->sinks)
        if (!label_allows(other, *sink))
            return false;
    return label->sensitivity >= other->sensitivity;
}

static const char *list_text(struct arena *arena, const struct strings *list)
{
    struct strings encoded = {0};
    list_each (item, list)
        list_push(arena, &encoded, text_percent_encode(arena, *item));
    return strings_join(arena, &encoded, ",");
}

const char *label_origin_text(struct arena *arena, const struct label *label)
{
    return text_format(arena, "source=%s sensitivity=%s",
                       label->sources.count ? list_text(arena, &label->sources) : LABEL_NO_SOURCE,
                       sensitivity_names[label->sensitivity]);
}

const char *label_text(struct arena *arena, const struct label *label)
{
    return text_format(arena, "%s sinks=%s", label_origin_text(arena, label),
                       list_text(arena, &label->sinks));
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct labelled_path *)a)->path, ((const struct labelled_path *)b)->path);
}

void labelled_paths_sort(struct arena *arena, struct labelled_paths *paths)
{
    if (!paths->count)
        return;
    qsort(paths->items, paths->count, sizeof *paths->items, compare_paths);
    struct labelled_path *last = paths->items;
    list_each (next, paths) {
        if (compare_paths(last, next) == 0)
            last->label = label_join(arena, &last->label, &next->label);
        else
            *++last = *next;
    }
    paths->count = last - paths->items + 1;
}

struct label label_at(struct arena *arena, const struct labelled_paths *sorted, const char *path)
{
    SCOPED_ARENA(scratch);
    struct label label = label_public();
    struct labelled_path key = {path};
    for (; sorted->count; key.path = path_parent(scratch, key.path)) {
        const struct labelled_path *found =
            bsearch(&key, sorted->items, sorted->count, sizeof key, compare_paths);
        if (found)
            label = label.sources.count ? label_join(arena, &label, &found->label) : found->label;
        if (strlen(key.path) <= 1)
            break;
    }
    return label;
}
