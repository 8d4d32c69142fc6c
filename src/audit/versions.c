#include "audit/versions.h"

#include <ctype.h>

#include "base/text.h"

#define DIGITS "0123456789"

static bool is_word(const char *text)
{
    return *text && !isdigit((unsigned char)*text);
}

/* A tilde is before the end, which is before letters, which are before all else. */
static int weight(const char *text)
{
    unsigned char character = (unsigned char)*text;
    if (!is_word(text))
        return 0;
    return character == '~' ? -1 : isalpha(character) ? character : character + 256;
}

/* Of any length. Moves both past their digits. */
static int compare_numbers(const char **a, const char **b)
{
    *a += strspn(*a, "0");
    *b += strspn(*b, "0");
    size_t length = strspn(*a, DIGITS), other = strspn(*b, DIGITS);
    int order = length == other ? memcmp(*a, *b, length) : length < other ? -1 : 1;
    *a += length;
    *b += other;
    return order;
}

/* Words and numbers in turn, as deb-version(7) describes. */
static int compare_parts(const char *a, const char *b)
{
    int order = 0;
    while (!order && (*a || *b)) {
        for (; is_word(a) || is_word(b); a++, b++)
            if (weight(a) != weight(b))
                return weight(a) - weight(b);
        order = compare_numbers(&a, &b);
    }
    return order;
}

struct package_version {
    const char *epoch, *upstream, *revision;
};

static struct package_version split(struct arena *arena, const char *version)
{
    char *text = text_format(arena, "%s", version), *colon = strchr(text, ':');
    char *upstream = colon ? colon + 1 : text, *dash = strrchr(upstream, '-');
    if (colon)
        *colon = '\0';
    if (dash)
        *dash = '\0';
    return (struct package_version){colon ? text : "", upstream, dash ? dash + 1 : ""};
}

int order_of_packages(const char *a, const char *b)
{
    SCOPED_ARENA(scratch);
    struct package_version x = split(scratch, a), y = split(scratch, b);
    return compare_parts(x.epoch, y.epoch)
               ?: compare_parts(x.upstream, y.upstream) ?: compare_parts(x.revision, y.revision);
}

/* A name may hold a digit too, as in "pcre2-10.42" and "z3-4.8". */
static const char *after_prefix(const char *tag)
{
    if (!is_word(tag))
        return tag;
    const char *dash = strchr(tag, '-');
    bool is_name =
        dash && isdigit((unsigned char)dash[1]) && !memchr(tag, '.', (size_t)(dash - tag));
    return is_name ? dash + 1 : tag + strcspn(tag, DIGITS);
}

static const char *spell_release(struct arena *arena, const char *version)
{
    version = after_prefix(version);
    size_t core = strspn(version, DIGITS ".");
    const char *rest = version + core, *early = text_after(rest, "-");
    while (core > 2 && version[core - 2] == '.' && version[core - 1] == '0')
        core -= 2;
    rest = early ?: rest;
    return text_format(arena, "%.*s%s%.*s", (int)core, version, early ? "~" : "",
                       (int)strcspn(rest, "+"), rest);
}

int order_of_releases(const char *a, const char *b)
{
    SCOPED_ARENA(scratch);
    return compare_parts(spell_release(scratch, a), spell_release(scratch, b));
}

/* A release is put before the commits of its own day, since it may lack them. */
static const char *spell_date(struct arena *arena, const char *version)
{
    enum { DATE_DIGITS = 8 };
    const char *date = version;
    while (*date && strspn(date, DIGITS) < DATE_DIGITS)
        date++;
    if (!*date)
        return "";
    const char *rest = date + DATE_DIGITS;
    return text_format(arena, "%.*s.%s%.*s", DATE_DIGITS, date, *rest == '.' ? "0" : "",
                       (int)strspn(rest, DIGITS "."), rest);
}

int order_of_dates(const char *a, const char *b)
{
    SCOPED_ARENA(scratch);
    return compare_parts(spell_date(scratch, a), spell_date(scratch, b));
}
