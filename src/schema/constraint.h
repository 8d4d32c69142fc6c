/* What a rule asks of one argument: the part of JSON Schema 2020-12 that policies may use, checked
 * and compiled once. A keyword that is absent is NULL, empty or the widest bound. */
#pragma once

#include "schema/pattern.h"

enum value_type {
    TYPE_NULL,
    TYPE_BOOLEAN,
    TYPE_INTEGER,
    TYPE_NUMBER, /* in a mask, always together with TYPE_INTEGER */
    TYPE_STRING,
    TYPE_ARRAY,
    TYPE_OBJECT,
    TYPE_COUNT,
};
extern const char *const type_names[];
enum { EVERY_TYPE = (1 << TYPE_COUNT) - 1 };

struct constraints LIST(struct constraint *);

struct property {
    const char *name;
    struct constraint *constraint;
};
struct properties LIST(struct property);

struct constraint {
    json_t *written;
    unsigned types; /* a bit for each value_type; none for the schema `false` */
    json_t *choices, *constant;

    json_t *minimum, *maximum, *exclusive_minimum, *exclusive_maximum, *multiple_of;

    int64_t min_length, max_length;
    struct pattern pattern;

    int64_t min_items, max_items;
    struct constraint *items;

    struct properties properties;
    struct strings required;
    struct constraint *additional;

    struct constraints all_of, any_of, one_of;
    struct constraint *negated, *condition, *then, *otherwise;
};

field_reader read_constraint; /* struct constraint * */
field_reader read_properties; /* struct properties, from {name: schema} */

/* TYPE_INTEGER for any number with no fraction, 1.0 too. */
enum value_type value_type_of(const json_t *value);
/* Holds every integer and every double that jansson can, exactly. */
long double number_of(const json_t *number);
bool number_is_whole(long double number);
