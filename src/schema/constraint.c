#include "schema/constraint.h"

#include <float.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");

const char *const type_names[] = {"null",   "boolean", "integer", "number",
                                  "string", "array",   "object",  NULL};

long double number_of(const json_t *number)
{
    return json_is_integer(number) ? (long double)json_integer_value(number)
                                   : json_real_value(number);
}

bool number_is_whole(long double number)
{
    return number >= 0x1p63L || number <= -0x1p63L || number == (long double)(int64_t)number;
}

enum value_type value_type_of(const json_t *value)
{
    if (json_is_string(value))
        return TYPE_STRING;
    if (json_is_number(value))
        return number_is_whole(number_of(value)) ? TYPE_INTEGER : TYPE_NUMBER;
    if (json_is_array(value))
        return TYPE_ARRAY;
    if (json_is_object(value))
        return TYPE_OBJECT;
    return json_is_boolean(value) ? TYPE_BOOLEAN : TYPE_NULL;
}

static bool add_type(json_t *name, unsigned *types, struct error *error)
{
    int type;
    if (!read_choice(name, type_names, &type, error))
        return false;
    *types |= 1U << type | (type == TYPE_NUMBER ? 1U << TYPE_INTEGER : 0);
    return true;
}

static bool read_types(const struct document *document, json_t *value, void *into,
                       struct error *error)
{
    *(unsigned *)into = 0;
    if (!json_array_size(value))
        return add_type(value, into, error);
    size_t index;
    json_t *name;
    json_array_foreach (value, index, name)
        if (!add_type(name, into, error))
            return false;
    return true;
}

static bool read_array(const struct document *document, json_t *value, void *into,
                       struct error *error)
{
    *(json_t **)into = value;
    return json_is_array(value) || fail(error, ERROR_INVALID, "must be a list");
}

static bool read_number(const struct document *document, json_t *value, void *into,
                        struct error *error)
{
    *(json_t **)into = value;
    return json_is_number(value) || fail(error, ERROR_INVALID, "must be a number");
}

static bool read_divisor(const struct document *document, json_t *value, void *into,
                         struct error *error)
{
    return read_number(document, value, into, error) &&
           (number_of(value) > 0 || fail(error, ERROR_INVALID, "must be more than 0"));
}

static bool read_count(const struct document *document, json_t *value, void *into,
                       struct error *error)
{
    if (value_type_of(value) != TYPE_INTEGER || number_of(value) < 0)
        return fail(error, ERROR_INVALID, "must be a whole number, 0 or more");
    *(int64_t *)into = number_of(value) < INT64_MAX ? (int64_t)number_of(value) : INT64_MAX;
    return true;
}

static bool read_constraints(const struct document *document, json_t *value, void *into,
                             struct error *error)
{
    if (!json_array_size(value))
        return fail(error, ERROR_INVALID, "must be a list of one or more schemas");
    size_t index;
    json_t *item;
    json_array_foreach (value, index, item) {
        struct constraint *constraint;
        if (!read_constraint(document, item, &constraint, error))
            return fail_within(error, "item %zu", index + 1);
        list_push(document->arena, (struct constraints *)into, constraint);
    }
    return true;
}

bool read_properties(const struct document *document, json_t *value, void *into,
                     struct error *error)
{
    if (!json_is_object(value))
        return fail(error, ERROR_INVALID, "must be an object that maps names to schemas");
    struct property property;
    json_t *schema;
    json_object_foreach (value, property.name, schema) {
        if (!read_constraint(document, schema, &property.constraint, error))
            return fail_within(error, "%.100s", property.name);
        list_push(document->arena, (struct properties *)into, property);
    }
    return true;
}

static bool skip_annotation(const struct document *document, json_t *value, void *into,
                            struct error *error)
{
    return true;
}

#define AT(member) offsetof(struct constraint, member)

static const struct field keywords[] = {
    {"type", read_types, AT(types)},
    {"enum", read_array, AT(choices)},
    {"const", read_json, AT(constant)},
    {"minimum", read_number, AT(minimum)},
    {"maximum", read_number, AT(maximum)},
    {"exclusiveMinimum", read_number, AT(exclusive_minimum)},
    {"exclusiveMaximum", read_number, AT(exclusive_maximum)},
    {"multipleOf", read_divisor, AT(multiple_of)},
    {"minLength", read_count, AT(min_length)},
    {"maxLength", read_count, AT(max_length)},
    {"pattern", read_pattern, AT(pattern)},
    {"minItems", read_count, AT(min_items)},
    {"maxItems", read_count, AT(max_items)},
    {"items", read_constraint, AT(items)},
    {"properties", read_properties, AT(properties)},
    {"required", read_strings, AT(required)},
    {"additionalProperties", read_constraint, AT(additional)},
    {"allOf", read_constraints, AT(all_of)},
    {"anyOf", read_constraints, AT(any_of)},
    {"oneOf", read_constraints, AT(one_of)},
    {"not", read_constraint, AT(negated)},
    {"if", read_constraint, AT(condition)},
    {"then", read_constraint, AT(then)},
    {"else", read_constraint, AT(otherwise)},
    {"$comment", skip_annotation},
    {"$schema", skip_annotation},
    {"title", skip_annotation},
    {"description", skip_annotation},
    {"default", skip_annotation},
    {"examples", skip_annotation},
    {"deprecated", skip_annotation},
    {"readOnly", skip_annotation},
    {"writeOnly", skip_annotation},
    {"format", skip_annotation},
    {"contentEncoding", skip_annotation},
    {"contentMediaType", skip_annotation},
    {"contentSchema", skip_annotation},
    {NULL},
};

bool read_constraint(const struct document *document, json_t *value, void *into,
                     struct error *error)
{
    struct constraint *constraint = arena_new(document->arena, struct constraint);
    *constraint = (struct constraint){
        .written = value,
        .types = json_is_false(value) ? 0 : EVERY_TYPE,
        .max_length = INT64_MAX,
        .max_items = INT64_MAX,
    };
    *(struct constraint **)into = constraint;
    if (json_is_object(value))
        return read_fields(document, value, keywords, constraint, error);
    return json_is_boolean(value) ||
           fail(error, ERROR_INVALID, "must be a schema, such as {\"const\": \"one value\"}");
}
