/* cmocka, with the headers that it wants before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* the name belongs to base/error.h, so fail_msg() cannot be used either */

#include "base/text.h"

/* Shows the whole text when the part is missing. */
static inline void assert_contains(const char *text, const char *part)
{
    assert_string_equal(strstr(text, part) ? part : text, part);
}
