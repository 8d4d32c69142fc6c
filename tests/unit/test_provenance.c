#include "unit.h"

#include <stdlib.h>

#include "control/provenance.h"

enum { ROUNDS = 2000 };

static const char *const families[] = {
    "*",
    "stdout",
    "diff",
    "file:**",
    "file:out/**",
    "file:out/a",
    "file:out/b/**",
    "file:/tmp/x",
    "net:*",
    "net:*.test:443",
    "net:*.a.test:443",
    "net:b.a.test:443",
    "net:b.a.test:80",
    "tool:*",
    "tool:mail",
};
static const char *const sinks[] = {
    "stdout",          "stderr",           "diff",          "file:a",         "file:out/a",
    "file:out/b/c",    "file:outer/a",     "file:/tmp/x",   "net:a.test:443", "net:b.a.test:443",
    "net:b.a.test:80", "net:c.a.test:443", "net:[::1]:443", "tool:mail",      "tool:other",
};

static unsigned below(unsigned *seed, unsigned bound)
{
    return (unsigned)rand_r(seed) % bound; // NOLINT(cert-msc30-c,cert-msc50-cpp): seeded on purpose
}

static struct label any_label(struct arena *arena, unsigned *seed)
{
    struct label label = {.sensitivity = below(seed, 2)};
    list_push(arena, &label.sources, text_format(arena, "source%u", below(seed, 4)));
    array_each (family, families)
        if (below(seed, 4) == 0)
            list_push(arena, &label.sinks, *family);
    strings_sort_unique(&label.sinks);
    return label;
}

static void assert_same(struct arena *arena, struct label a, struct label b)
{
    assert_string_equal(label_text(arena, &a), label_text(arena, &b));
}

static void the_join_is_a_semilattice(void **state)
{
    for (unsigned seed = 1, round = 0; round < ROUNDS; round++) {
        SCOPED_ARENA(arena);
        struct label a = any_label(arena, &seed), b = any_label(arena, &seed);
        struct label c = any_label(arena, &seed), public = label_public();
        struct label ab = label_join(arena, &a, &b), bc = label_join(arena, &b, &c);
        assert_same(arena, ab, label_join(arena, &b, &a));
        assert_same(arena, label_join(arena, &ab, &c), label_join(arena, &a, &bc));
        assert_same(arena, ab, label_join(arena, &ab, &ab));
        assert_same(arena, ab, label_join(arena, &ab, &public));
    }
}

static void the_join_never_falls_and_allows_what_both_allow(void **state)
{
    for (unsigned seed = 2, round = 0; round < ROUNDS; round++) {
        SCOPED_ARENA(arena);
        struct label a = any_label(arena, &seed), b = any_label(arena, &seed);
        struct label ab = label_join(arena, &a, &b), alone = label_join(arena, &a, &a);
        assert_true(label_includes(&ab, &a) && label_includes(&ab, &b));
        assert_int_equal(ab.sensitivity, a.sensitivity | b.sensitivity);
        assert_int_equal(label_includes(&a, &b),
                         text_equal(label_text(arena, &ab), label_text(arena, &alone)));
        array_each (sink, sinks)
            assert_int_equal(label_allows(&ab, *sink),
                             label_allows(&a, *sink) && label_allows(&b, *sink));
    }
}

static void a_family_stops_at_a_whole_component(void **state)
{
    assert_true(sink_covers("file:out/**", "file:out/a/b"));
    assert_false(sink_covers("file:out/**", "file:outer/a"));
    assert_false(sink_covers("file:out", "file:out/a"));
    assert_true(sink_covers("net:*.a.test:443", "net:x.y.a.test:443"));
    assert_false(sink_covers("net:*.a.test:443", "net:a.test:443"));
    assert_false(sink_covers("net:*.a.test:443", "net:xa.test:443"));
    assert_false(sink_covers("net:*.a.test:443", "net:x.a.test:4430"));
    assert_false(sink_covers("net:*.a.test:443", "file:x.a.test:443"));
}

/* The label's text, or why it was refused. */
static const char *reading_of(struct arena *arena, const char *sink)
{
    const char *text = text_format(
        arena,
        "{\"source\": \"a b,c\", \"sensitivity\": \"sensitive\", \"allowed_sinks\": [\"%s\"]}",
        sink);
    struct document document;
    struct label label;
    struct error *error = arena_new(arena, struct error);
    assert_true(document_parse(arena, bytes_of(text), 1, &document, error));
    return read_label(&document, document.root, &label, error) ? label_text(arena, &label)
                                                               : error->message;
}

static void a_sink_has_one_spelling(void **state)
{
    static const char *const wrong[] = {"stdin",      "net:a.test", "net:a.test:0", "net:a*.test:1",
                                        "file:*.txt", "file:",      "tool:a*",      "net:::1:80"};
    SCOPED_ARENA(arena);
    assert_string_equal(reading_of(arena, "net:API.Test:0443"),
                        "source=a%20b%2Cc sensitivity=sensitive sinks=net:api.test:443");
    assert_contains(reading_of(arena, "net:[0:0::1]:80"), "sinks=net:[::1]:80");
    assert_contains(reading_of(arena, "file:./out//a b"), "sinks=file:out/a%20b");
    array_each (sink, wrong)
        assert_contains(reading_of(arena, *sink), "is not a sink");
}

static void a_path_has_the_labels_of_its_folders(void **state)
{
    static const char *const entries[][2] = {
        {"/w/data/a", "file"}, {"/w/data", "folder"}, {"/w/data", "again"}, {"/w/data-2", "other"}};
    SCOPED_ARENA(arena);
    struct labelled_paths paths = {0};
    array_each (entry, entries) {
        struct label label = label_public();
        list_push(arena, &label.sources, (*entry)[1]);
        list_push(arena, &paths, {(*entry)[0], label});
    }
    labelled_paths_sort(arena, &paths);
    struct label inner = label_at(arena, &paths, "/w/data/a");
    assert_contains(label_text(arena, &inner), "source=again,file,folder ");
    assert_same(arena, label_at(arena, &paths, "/w/database"), label_public());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_join_is_a_semilattice),
        cmocka_unit_test(the_join_never_falls_and_allows_what_both_allow),
        cmocka_unit_test(a_family_stops_at_a_whole_component),
        cmocka_unit_test(a_sink_has_one_spelling),
        cmocka_unit_test(a_path_has_the_labels_of_its_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
