/* Paths as text. */
#include "unit.h"

#include "base/path.h"

static void a_folder_covers_whole_components_only(void **state)
{
    assert_string_equal(path_below("/a", "/a/b/c"), "b/c");
    assert_string_equal(path_below("/a", "/a"), "");
    assert_string_equal(path_below("/", "/a"), "a");
    assert_false(path_covers("/a", "/ab"));
    assert_false(path_covers("/a/b", "/a"));
}

static void paths_join_split_and_tidy(void **state)
{
    SCOPED_ARENA(arena);
    assert_string_equal(path_join(arena, "/", "a"), "/a");
    assert_string_equal(path_join(arena, "/a", "/b"), "/b");
    assert_string_equal(path_parent(arena, "/a"), "/");
    assert_string_equal(path_parent(arena, "a"), ".");
    assert_string_equal(path_tidy(arena, "//a/./b/../c/"), "/a/b/../c");
    assert_true(path_has_component("a/.GIT/config", ".git"));
    assert_false(path_has_component("a/.github/x.git", ".git"));
}

static void covered_paths_are_dropped_past_names_that_sort_between(void **state)
{
    SCOPED_ARENA(arena);
    struct strings paths = text_split(arena, "/a/b /a-b /a /a.c/d /b /a /a.c", " ");
    paths_drop_covered(&paths);
    assert_string_equal(strings_join(arena, &paths, " "), "/a /a-b /a.c /b");
}

static void patterns_match_by_component(void **state)
{
    assert_true(path_matches("*.xml", "report.xml"));
    assert_false(path_matches("*.xml", "out/report.xml"));
    assert_true(path_matches("**/*.xml", "report.xml"));
    assert_true(path_matches("**/b/*.xml", "a/b/b/report.xml"));
    assert_true(path_matches("out/**", "out/a/b"));
    assert_false(path_matches("out/**", "other/a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_covers_whole_components_only),
        cmocka_unit_test(paths_join_split_and_tidy),
        cmocka_unit_test(covered_paths_are_dropped_past_names_that_sort_between),
        cmocka_unit_test(patterns_match_by_component),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
