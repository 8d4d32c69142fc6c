/* The orders of versions, and OSV's ranges as real records spell them. */
#include "unit.h"

#include "audit/ranges.h"

static void assert_order(version_order *order, const char *these, char sign, const char *those)
{
    SCOPED_ARENA(arena);
    struct strings left = text_split(arena, these, "="), right = text_split(arena, those, "=");
    list_each (a, &left)
        list_each (b, &right) {
            int found = order(*a, *b);
            assert_string_equal(
                text_format(arena, "%s %c %s", *a, "<=>"[(found >= 0) + (found > 0)], *b),
                text_format(arena, "%s %c %s", *a, sign, *b));
        }
}

/* Words rise from left to right; `=` joins those that are equal. */
static void assert_rising(version_order *order, const char *chain)
{
    SCOPED_ARENA(arena);
    struct strings steps = text_split(arena, chain, " ");
    list_each (step, &steps)
        list_each (other, &steps)
            assert_order(order, *step, "<=>"[(step >= other) + (step > other)], *other);
}

static void packages_are_in_the_order_of_dpkg(void **state)
{
    assert_rising(order_of_packages,
                  "0.0~20221219.0-2 0.0 1.0~~ 1.0~rc1 1.0=0:1.0=1.00-0 1.0-1~bpo12+1 1.0-1 "
                  "1.0-1+deb12u2 1.0-1+deb12u10 1.0a 1.0+dfsg-1 1.0-2-1 1.0.0 "
                  "99999999999999999999999 1:0.1");
}

static void releases_are_in_the_order_of_semantic_versions(void **state)
{
    assert_rising(order_of_releases,
                  "0.0.0-0 0.0.0-20231204010203-abc 0.0.1 1.0.0-alpha 1.0.0-alpha.1 "
                  "1.0.0-alpha.beta 1.0.0-beta.2 1.0.0-beta.11 1.0.0-rc7=v1.0.0-rc7 1.0.0-rc93 "
                  "1.0.0=1.0=v1.0.0=1.0.0+build=openssl-1.0.0 1.0.9 1.0.10 5.8=5.8.0 5.10 "
                  "10.42=pcre2-10.42");
}

static void gvisor_is_in_the_order_of_dates(void **state)
{
    assert_rising(order_of_dates, "0.0.0-0 20221219.0=release-20221219.0=0.0~20221219.0 20231204.0 "
                                  "20231204.1 0.0.0-20231204010203-abc 20240729.0");
}

/* `events` are words such as "introduced:1". Gives a letter for each of the versions 1 to 6. */
static const char *affected_of(struct arena *arena, const char *events)
{
    json_t *list = json_array();
    struct strings words = text_split(arena, events, " ");
    list_each (word, &words) {
        struct strings parts = text_split(arena, *word, ":");
        json_array_append_new(list, json_pack("{ss}", parts.items[0], parts.items[1]));
    }
    json_t *affected = arena_keep_json(
        arena, json_pack("{s[{ss so}]}", "ranges", "type", "SEMVER", "events", list));
    char *letters = text_format(arena, "......");
    for (int version = 1; version <= 6; version++) {
        struct assessment found = {0};
        assert_true(affected_assess(affected, text_format(arena, "%d.0.0", version),
                                    order_of_releases, &found, &(struct error){0}));
        letters[version - 1] = found.standing == STANDING_OPEN ? 'X' : '.';
    }
    return letters;
}

static void ranges_hold_what_they_say(void **state)
{
    SCOPED_ARENA(arena);
    static const char *const cases[][2] = {
        {"introduced:0", "XXXXXX"},
        {"introduced:0.0.0-0 fixed:3", "XX...."},
        {"fixed:6 introduced:5 fixed:3 introduced:2", ".X..X."},
        {"introduced:3 fixed:3", "......"},
        {"fixed:3 introduced:3 introduced:5", "....XX"},
        {"introduced:1 fixed:3 introduced:3 fixed:5", "XXXX.."},
        {"introduced:2 last_affected:4", ".XXX.."},
        {"introduced:2 last_affected:2", ".X...."},
        {"introduced:1 last_affected:3 introduced:3 last_affected:5", "XXXXX."},
        {"introduced:1 introduced:2 fixed:4", "XXX..."},
        {"introduced:1 limit:2 limit:4", "XXX..."},
        {"introduced:5 limit:*", "....XX"},
        {"introduced:0 fixed:0", "......"},
        {"introduced:0 fixed:unfixed", "XXXXXX"},
        {"introduced:0 last_affected:latest", "XXXXXX"},
        {"introduced:2 limit:none", ".XXXXX"},
    };
    array_each (each, cases)
        assert_string_equal(affected_of(arena, (*each)[0]), (*each)[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packages_are_in_the_order_of_dpkg),
        cmocka_unit_test(releases_are_in_the_order_of_semantic_versions),
        cmocka_unit_test(gvisor_is_in_the_order_of_dates),
        cmocka_unit_test(ranges_hold_what_they_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
