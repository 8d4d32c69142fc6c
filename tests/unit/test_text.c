/* The arena, errors and strings. */
#include "unit.h"

static void note_release(void *slot)
{
    int **next = slot;
    **next = 1;
    ++*next;
}

static void arena_releases_all_that_was_deferred(void **state)
{
    int released[3] = {0};
    int *next = released;
    {
        SCOPED_ARENA(arena);
        arena_defer(arena, note_release, &next);
        arena_defer(arena, note_release, &next);
        assert_int_equal(*arena_new(arena, int), 0);
        assert_int_equal(released[0], 0);
    }
    assert_memory_equal(released, ((int[]){1, 1, 0}), sizeof released);
}

static void lists_keep_their_items_as_they_grow(void **state)
{
    SCOPED_ARENA(arena);
    struct LIST(int) numbers = {0};
    for (int i = 0; i < 1000; i++)
        list_push(arena, &numbers, i);
    int expected = 0;
    list_each (number, &numbers)
        assert_int_equal(*number, expected++);
    assert_int_equal(expected, 1000);
}

static void errors_gain_context_and_keep_their_kind(void **state)
{
    struct error error;
    error_set(&error, ERROR_REFUSED, "too %s", "much");
    error_prefix(&error, "item %d", 2);
    assert_string_equal(error.message, "item 2: too much");
    assert_string_equal(error_kind_name(error.kind), "refused");
}

static void percent_encoding_leaves_one_harmless_word(void **state)
{
    static const char *const cases[][2] = {
        {"a b,c%d", "a%20b%2Cc%25d"},   {"\n\x1b\x7f", "%0A%1B%7F"},
        {"caf\xc3\xa9", "caf\xc3\xa9"}, {"\xc2\x9b", "%C2%9B"}, /* a C1 control */
        {"\xe2\x80\xa8", "%E2%80%A8"},  {"\xff\xc3", "%FF%C3"},
    };
    SCOPED_ARENA(arena);
    array_each (pair, cases)
        assert_string_equal(text_percent_encode(arena, (*pair)[0]), (*pair)[1]);
    assert_string_equal(text_printable(arena, "a, b\x1b[2J\n"), "a, b\\x1B[2J\\x0A");
}

static void utf8_is_as_strict_as_its_standard(void **state)
{
    static const char *const valid[] = {"", "\xc2\x80", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"};
    static const char *const invalid[] = {"\x80",         "\xc0\xaf", "\xe0\x9f\xbf",
                                          "\xed\xa0\x80", "\xe2\x82", "\xf4\x90\x80\x80"};
    array_each (text, valid)
        assert_true(bytes_are_utf8(bytes_of(*text)));
    array_each (text, invalid)
        assert_false(bytes_are_utf8(bytes_of(*text)));
}

static void strings_split_sort_and_join(void **state)
{
    SCOPED_ARENA(arena);
    struct strings words = text_split(arena, ":write::read:write:memory", ":");
    strings_sort_unique(&words);
    assert_string_equal(strings_join(arena, &words, " "), "memory read write");
    assert_string_equal(text_nearest("raed", &words), "read");
    assert_string_equal(text_nearest("mem", &words), "memory");
}

static void buffers_stay_terminated(void **state)
{
    SCOPED_BUFFER buffer = {0};
    buffer_format(&buffer, "%0200d", 7);
    buffer_append(&buffer, "up", 2);
    buffer_drop_front(&buffer, 199);
    assert_int_equal(buffer.size, 3);
    assert_string_equal(buffer.data, "7up");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_releases_all_that_was_deferred),
        cmocka_unit_test(lists_keep_their_items_as_they_grow),
        cmocka_unit_test(errors_gain_context_and_keep_their_kind),
        cmocka_unit_test(percent_encoding_leaves_one_harmless_word),
        cmocka_unit_test(utf8_is_as_strict_as_its_standard),
        cmocka_unit_test(strings_split_sort_and_join),
        cmocka_unit_test(buffers_stay_terminated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
