#include "compare/alphabet.h"

enum { FIRST_STAND_IN = 0xe0 }; /* where the search for an unmentioned character starts */

static size_t index_of(const struct alphabet *alphabet, uint32_t character)
{
    size_t index = 0;
    while (index < alphabet->count && alphabet->mentioned[index] != character)
        index++;
    return index;
}

unsigned char alphabet_letter(struct alphabet *alphabet, uint32_t character)
{
    if (character < ASCII_SIZE)
        return (unsigned char)character;
    size_t index = index_of(alphabet, character);
    if (index == COUNT_OF(alphabet->mentioned))
        alphabet->overflowed = true;
    else if (index == alphabet->count)
        alphabet->mentioned[alphabet->count++] = character;
    return (unsigned char)(ASCII_SIZE + index);
}

static uint32_t character_of(const struct alphabet *alphabet, unsigned char letter)
{
    if (letter < ASCII_SIZE)
        return letter;
    if ((size_t)letter - ASCII_SIZE < alphabet->count)
        return alphabet->mentioned[letter - ASCII_SIZE];
    uint32_t character = FIRST_STAND_IN;
    while (index_of(alphabet, character) < alphabet->count)
        character++;
    return character;
}

uint32_t take_character(struct bytes *text)
{
    const unsigned char *byte = (const unsigned char *)text->data;
    size_t length = byte[0] >= 0xf0 ? 4 : byte[0] >= 0xe0 ? 3 : byte[0] >= 0xc0 ? 2 : 1;
    uint32_t character = length == 1 ? byte[0] : byte[0] & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++)
        character = character << 6 | (byte[i] & 0x3f);
    *text = (struct bytes){text->data + length, text->size - length};
    return character;
}

static void append_character(struct buffer *buffer, uint32_t character)
{
    static const unsigned char marks[] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_append(buffer, &(unsigned char){marks[more] | character >> 6 * more}, 1);
    while (more--)
        buffer_append(buffer, &(unsigned char){0x80 | (character >> 6 * more & 0x3f)}, 1);
}

Z3_ast string_term(struct alphabet *alphabet, struct bytes text)
{
    SCOPED_BUFFER letters = {0};
    while (text.size)
        buffer_append(&letters, &(unsigned char){alphabet_letter(alphabet, take_character(&text))},
                      1);
    return Z3_mk_lstring(alphabet->z3, (unsigned)letters.size, letters.data ?: "");
}

/* Letter by letter, since Z3's functions for whole strings escape some and not others. */
struct bytes string_of_term(struct arena *arena, const struct alphabet *alphabet, Z3_ast term)
{
    Z3_context z3 = alphabet->z3;
    SCOPED_BUFFER text = {0};
    buffer_append(&text, "", 0);
    int length = 0;
    Z3_get_numeral_int(z3, Z3_simplify(z3, Z3_mk_seq_length(z3, term)), &length);
    for (int i = 0; i < length; i++) {
        Z3_ast at = Z3_simplify(z3, Z3_mk_seq_at(z3, term, Z3_mk_int(z3, i, Z3_mk_int_sort(z3))));
        unsigned char letter = 0;
        while (letter < ALPHABET_SIZE - 1 &&
               !Z3_is_eq_ast(z3, at, Z3_mk_lstring(z3, 1, (const char *)&letter)))
            letter++;
        append_character(&text, character_of(alphabet, letter));
    }
    return buffer_finish(arena, &text);
}

Z3_ast letter_range(Z3_context z3, unsigned char first, unsigned char last)
{
    Z3_ast from = Z3_mk_lstring(z3, 1, (const char *)&first);
    return first == last ? Z3_mk_seq_to_re(z3, from)
                         : Z3_mk_re_range(z3, from, Z3_mk_lstring(z3, 1, (const char *)&last));
}
