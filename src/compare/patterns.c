/* Translates the regular part of PCRE2's syntax. Whatever it is not sure of, it gives up on. */
#include <ctype.h>
#include <stdlib.h>

#include "compare/alphabet.h"

enum { AT_START = 1, AT_END = 2, ANCHORINGS = 4, UNBOUNDED = -1 };

/* What a piece of a pattern matches, for each way in which its anchors tie it to the ends of the
 * subject. NULL is nothing. */
struct piece {
    Z3_ast language[ANCHORINGS];
    bool has_empty[ANCHORINGS];
};

struct letters {
    bool has[ALPHABET_SIZE];
};

struct parser {
    Z3_context z3;
    struct alphabet *alphabet;
    struct bytes rest; /* has a NUL after it */
    bool gave_up;
};

static bool take(struct parser *parser, const char *text)
{
    const char *after = text_after(parser->rest.data, text);
    if (after)
        parser->rest = (struct bytes){after, parser->rest.size - strlen(text)};
    return after;
}

static uint32_t take_any(struct parser *parser)
{
    parser->gave_up |= parser->rest.size == 0;
    return parser->rest.size ? take_character(&parser->rest) : 0;
}

static Z3_ast empty_string(Z3_context z3)
{
    return Z3_mk_seq_to_re(z3, Z3_mk_string(z3, ""));
}

static Z3_ast either(Z3_context z3, Z3_ast a, Z3_ast b)
{
    return a && b ? Z3_mk_re_union(z3, 2, (Z3_ast[]){a, b}) : a ?: b;
}

static Z3_ast one_then(Z3_context z3, Z3_ast a, Z3_ast b)
{
    return Z3_mk_re_concat(z3, 2, (Z3_ast[]){a, b});
}

static struct piece empty_piece(Z3_context z3, int anchoring)
{
    struct piece piece = {0};
    piece.language[anchoring] = empty_string(z3);
    piece.has_empty[anchoring] = true;
    return piece;
}

static struct piece piece_of_letters(Z3_context z3, const struct letters *letters)
{
    Z3_ast language = NULL;
    for (int first = 0, end; first < ALPHABET_SIZE; first = end + 1) {
        for (end = first; end < ALPHABET_SIZE && letters->has[end];)
            end++;
        if (end > first)
            language = either(z3, language, letter_range(z3, first, end - 1));
    }
    return (struct piece){.language = {language}};
}

static struct piece unite(Z3_context z3, struct piece a, struct piece b)
{
    for (int i = 0; i < ANCHORINGS; i++) {
        a.language[i] = either(z3, a.language[i], b.language[i]);
        a.has_empty[i] |= b.has_empty[i];
    }
    return a;
}

/* What comes before a `^`, or after a `$`, must match the empty string. */
static struct piece concatenate(Z3_context z3, struct piece a, struct piece b)
{
    struct piece both = {0};
    for (int i = 0; i < ANCHORINGS; i++) {
        for (int j = 0; j < ANCHORINGS; j++) {
            if (!a.language[i] || !b.language[j] || (j & AT_START && !a.has_empty[i]) ||
                (i & AT_END && !b.has_empty[j]))
                continue;
            Z3_ast joined = one_then(z3, j & AT_START ? empty_string(z3) : a.language[i],
                                     i & AT_END ? empty_string(z3) : b.language[j]);
            both.language[i | j] = either(z3, both.language[i | j], joined);
            both.has_empty[i | j] |= a.has_empty[i] && b.has_empty[j];
        }
    }
    return both;
}

/* \d, \s, \w and their opposites, which know only ASCII. */
static bool take_shorthand(struct parser *parser, struct letters *letters)
{
    const char *at = parser->rest.data;
    if (at[0] != '\\' || !at[1] || !strchr("dswDSW", at[1]))
        return false;
    int kind = tolower(at[1]);
    for (int c = 0; c < ALPHABET_SIZE; c++) {
        bool has = kind == 'd' ? isdigit(c) : kind == 's' ? isspace(c) : isalnum(c) || c == '_';
        letters->has[c] |= has == (kind == at[1]);
    }
    return take(parser, (char[]){at[0], at[1], '\0'});
}

static uint32_t take_hex(struct parser *parser, size_t digits)
{
    char text[5] = {0};
    for (size_t i = 0; i < digits; i++) {
        uint32_t digit = take_any(parser);
        parser->gave_up |= digit >= ASCII_SIZE || !isxdigit((int)digit);
        text[i] = (char)digit;
    }
    return (uint32_t)strtoul(text, NULL, 16);
}

static uint32_t take_literal(struct parser *parser)
{
    static const char names[] = "fnrt", meanings[] = "\f\n\r\t";
    if (take(parser, "\\x"))
        return take_hex(parser, 2);
    if (take(parser, "\\u"))
        return take_hex(parser, 4);
    bool escaped = take(parser, "\\");
    uint32_t character = take_any(parser);
    if (!escaped || character >= ASCII_SIZE || !isalnum((int)character))
        return character;
    const char *name = strchr(names, (int)character);
    parser->gave_up |= !name;
    return name ? (uint32_t)meanings[name - names] : 0;
}

static void take_class_member(struct parser *parser, struct letters *letters)
{
    parser->gave_up |= text_after(parser->rest.data, "[:") != NULL;
    if (take_shorthand(parser, letters))
        return;
    uint32_t first = take_literal(parser);
    if (text_after(parser->rest.data, "-]") || !take(parser, "-")) {
        letters->has[alphabet_letter(parser->alphabet, first)] = true;
        return;
    }
    uint32_t last = take_literal(parser);
    parser->gave_up |= last >= ASCII_SIZE;
    for (uint32_t c = first; c <= last && c < ASCII_SIZE; c++)
        letters->has[c] = true;
}

static struct letters take_letters(struct parser *parser)
{
    struct letters letters = {0};
    bool negated = false;
    if (take(parser, ".")) {
        letters.has['\n'] = negated = true;
    } else if (take(parser, "[")) {
        negated = take(parser, "^");
        do
            take_class_member(parser, &letters);
        while (!parser->gave_up && !take(parser, "]"));
    } else if (!take_shorthand(parser, &letters)) {
        letters.has[alphabet_letter(parser->alphabet, take_literal(parser))] = true;
    }
    array_each (has, letters.has)
        *has ^= negated;
    return letters;
}

static struct piece take_alternatives(struct parser *parser);

static struct piece take_atom(struct parser *parser)
{
    if (take(parser, "^") || take(parser, "\\A"))
        return empty_piece(parser->z3, AT_START);
    if (take(parser, "$") || take(parser, "\\z"))
        return empty_piece(parser->z3, AT_END);
    if (take(parser, "(?:") || take(parser, "(")) {
        struct piece group = take_alternatives(parser);
        parser->gave_up |= !take(parser, ")");
        return group;
    }
    /* Here these mean a special group, a possessive repeat, or a brace that may be either. */
    parser->gave_up |= parser->rest.data[0] && strchr("?*+{", parser->rest.data[0]);
    struct letters letters = take_letters(parser);
    return piece_of_letters(parser->z3, &letters);
}

static int take_number(struct parser *parser)
{
    if (!isdigit((unsigned char)parser->rest.data[0]))
        return UNBOUNDED;
    char *end;
    long number = strtol(parser->rest.data, &end, 10);
    parser->rest = (struct bytes){end, parser->rest.size - (size_t)(end - parser->rest.data)};
    return (int)number; /* PCRE2 allows at most 65535 */
}

static bool take_bounds(struct parser *parser, int *least, int *most)
{
    *least = parser->rest.data[0] == '+';
    *most = parser->rest.data[0] == '?' ? 1 : UNBOUNDED;
    if (!take(parser, "{"))
        return take(parser, "*") || take(parser, "+") || take(parser, "?");
    *least = take_number(parser);
    *most = take(parser, ",") ? take_number(parser) : *least;
    parser->gave_up |= *least < 0 || !take(parser, "}");
    return !parser->gave_up;
}

static Z3_ast repeat(Z3_context z3, Z3_ast language, int least, int most)
{
    if (most != UNBOUNDED)
        return most ? Z3_mk_re_loop(z3, language, least, most) : empty_string(z3);
    Z3_ast any_more = Z3_mk_re_star(z3, language);
    return least ? one_then(z3, repeat(z3, language, least, least), any_more) : any_more;
}

static struct piece take_repeat(struct parser *parser)
{
    struct piece piece = take_atom(parser);
    int least, most;
    if (!take_bounds(parser, &least, &most))
        return piece;
    take(parser, "?"); /* a lazy repeat is found in the same strings */
    if (least == 0 && most == 1)
        return unite(parser->z3, piece, empty_piece(parser->z3, 0));
    parser->gave_up |= !piece.language[0] || piece.language[AT_START] || piece.language[AT_END] ||
                       piece.language[AT_START | AT_END];
    if (!parser->gave_up)
        piece.language[0] = repeat(parser->z3, piece.language[0], least, most);
    piece.has_empty[0] |= least == 0;
    return piece;
}

static struct piece take_alternatives(struct parser *parser)
{
    struct piece all = {0};
    do {
        struct piece sequence = empty_piece(parser->z3, 0);
        while (!parser->gave_up && parser->rest.size && parser->rest.data[0] != '|' &&
               parser->rest.data[0] != ')')
            sequence = concatenate(parser->z3, sequence, take_repeat(parser));
        all = unite(parser->z3, all, sequence);
    } while (!parser->gave_up && take(parser, "|"));
    return all;
}

Z3_ast pattern_language(struct alphabet *alphabet, struct bytes pattern)
{
    Z3_context z3 = alphabet->z3;
    struct parser parser = {z3, alphabet, pattern};
    struct piece piece = take_alternatives(&parser);
    if (parser.gave_up || parser.rest.size)
        return NULL;
    Z3_sort sort = Z3_mk_re_sort(z3, Z3_mk_string_sort(z3));
    Z3_ast found = Z3_mk_re_empty(z3, sort), anything = Z3_mk_re_full(z3, sort);
    for (int i = 0; i < ANCHORINGS; i++) {
        Z3_ast language = piece.language[i];
        if (language && !(i & AT_START))
            language = one_then(z3, anything, language);
        if (language && !(i & AT_END))
            language = one_then(z3, language, anything);
        found = either(z3, found, language);
    }
    return found;
}
