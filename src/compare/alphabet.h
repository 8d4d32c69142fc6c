/* Strings and patterns as Z3 terms. Z3 sees one byte for each character: ASCII stands for itself,
 * each other character that a policy mentions gets a byte of its own, and the remaining bytes stand
 * for characters that no rule can tell apart. */
#pragma once

#include <stdint.h>
#include <z3.h>

#include "base/text.h"

enum { ASCII_SIZE = 128, ALPHABET_SIZE = 256 };

struct alphabet {
    Z3_context z3;
    uint32_t mentioned[ALPHABET_SIZE - ASCII_SIZE - 1];
    size_t count;
    bool overflowed; /* too many were mentioned, and terms no longer mean what they should */
};

unsigned char alphabet_letter(struct alphabet *alphabet, uint32_t character);
/* Takes one character from the front of valid UTF-8. */
uint32_t take_character(struct bytes *text);

Z3_ast string_term(struct alphabet *alphabet, struct bytes text);
/* UTF-8 for a string in a model. */
struct bytes string_of_term(struct arena *arena, const struct alphabet *alphabet, Z3_ast term);

/* The strings of one letter, from `first` to `last`. */
Z3_ast letter_range(Z3_context z3, unsigned char first, unsigned char last);
/* The strings in which a pattern that PCRE2 accepted is found, or NULL if it uses more than
 * literals, classes, groups, alternatives, repeats and anchors. */
Z3_ast pattern_language(struct alphabet *alphabet, struct bytes pattern);
