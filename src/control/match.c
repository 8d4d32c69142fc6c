#include "control/match.h"

#include <math.h>

/* As JSON Schema has it: 1 equals 1.0, at any depth. */
static bool values_equal(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b))
        return number_of(a) == number_of(b);
    if (!b || json_typeof(a) != json_typeof(b))
        return false;
    if (json_is_string(a))
        return json_equal(a, b);
    if (json_array_size(a) != json_array_size(b) || json_object_size(a) != json_object_size(b))
        return false;
    size_t index;
    const char *key;
    json_t *part;
    json_array_foreach (a, index, part)
        if (!values_equal(part, json_array_get(b, index)))
            return false;
    json_object_foreach ((json_t *)a, key, part)
        if (!values_equal(part, json_object_get(b, key)))
            return false;
    return true;
}

static bool is_among(const json_t *choices, const json_t *value)
{
    size_t index;
    json_t *choice;
    json_array_foreach (choices, index, choice)
        if (values_equal(choice, value))
            return true;
    return false;
}

/* Writes a positive number as an odd one times two to the power of `*exponent`. */
static uint64_t odd_part(long double number, int *exponent)
{
    for (*exponent = 0; !number_is_whole(number); --*exponent)
        number *= 2;
    for (; number >= 0x1p64L || (uint64_t)number % 2 == 0; ++*exponent)
        number /= 2;
    return (uint64_t)number;
}

/* A divisor written as a fraction is applied in doubles, as validators commonly do: exactly, 0.5
 * would be no multiple of the double nearest to 0.1. */
static bool is_multiple(long double number, const json_t *divisor)
{
    double quotient = (double)number / json_number_value(divisor);
    if (number == 0 || (json_is_real(divisor) && isfinite(quotient)))
        return number_is_whole(quotient);
    int exponent, divisor_exponent;
    uint64_t odd = odd_part(number < 0 ? -number : number, &exponent);
    uint64_t odd_divisor = odd_part(number_of(divisor), &divisor_exponent);
    return odd % odd_divisor == 0 && exponent >= divisor_exponent;
}

static bool number_holds(const struct constraint *constraint, long double number)
{
    return (!constraint->minimum || number >= number_of(constraint->minimum)) &&
           (!constraint->maximum || number <= number_of(constraint->maximum)) &&
           (!constraint->exclusive_minimum || number > number_of(constraint->exclusive_minimum)) &&
           (!constraint->exclusive_maximum || number < number_of(constraint->exclusive_maximum)) &&
           (!constraint->multiple_of || is_multiple(number, constraint->multiple_of));
}

static bool length_holds(const struct constraint *constraint, struct bytes text)
{
    if (constraint->min_length == 0 && (int64_t)text.size <= constraint->max_length)
        return true;
    int64_t characters = 0;
    for (size_t i = 0; i < text.size; i++)
        characters += (text.data[i] & 0xc0) != 0x80;
    return characters >= constraint->min_length && characters <= constraint->max_length;
}

static bool string_holds(const struct constraint *constraint, const json_t *value,
                         struct effort *effort)
{
    struct bytes text = {json_string_value(value), json_string_length(value)};
    if (!length_holds(constraint, text))
        return false;
    if (!constraint->pattern.code || effort->gave_up)
        return true;
    enum search search = pattern_search(&constraint->pattern, text, &effort->steps_left);
    effort->gave_up = search == SEARCH_GAVE_UP;
    return search == SEARCH_FOUND;
}

static bool array_holds(const struct constraint *constraint, const json_t *array,
                        struct effort *effort)
{
    int64_t count = (int64_t)json_array_size(array);
    if (count < constraint->min_items || count > constraint->max_items)
        return false;
    for (int64_t i = 0; constraint->items && i < count; i++)
        if (!constraint_holds(constraint->items, json_array_get(array, i), effort))
            return false;
    return true;
}

static bool object_holds(const struct constraint *constraint, const json_t *object,
                         struct effort *effort)
{
    list_each (name, &constraint->required)
        if (!json_object_get(object, *name))
            return false;
    list_each (property, &constraint->properties) {
        const json_t *member = json_object_get(object, property->name);
        if (member && !constraint_holds(property->constraint, member, effort))
            return false;
    }
    if (!constraint->additional)
        return true;
    const json_t *named = json_object_get(constraint->written, "properties");
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)object, key, member)
        if (!json_object_get(named, key) &&
            !constraint_holds(constraint->additional, member, effort))
            return false;
    return true;
}

/* How many of `parts` hold, counting no further than `enough`. */
static size_t count_holding(const struct constraints *parts, size_t enough, const json_t *value,
                            struct effort *effort)
{
    size_t count = 0;
    for (size_t i = 0; i < parts->count && count < enough; i++)
        count += constraint_holds(parts->items[i], value, effort);
    return count;
}

static bool logic_holds(const struct constraint *constraint, const json_t *value,
                        struct effort *effort)
{
    list_each (part, &constraint->all_of)
        if (!constraint_holds(*part, value, effort))
            return false;
    if ((constraint->any_of.count && count_holding(&constraint->any_of, 1, value, effort) != 1) ||
        (constraint->one_of.count && count_holding(&constraint->one_of, 2, value, effort) != 1) ||
        (constraint->negated && constraint_holds(constraint->negated, value, effort)))
        return false;
    if (!constraint->condition)
        return true;
    bool condition = constraint_holds(constraint->condition, value, effort);
    return constraint_holds(condition ? constraint->then : constraint->otherwise, value, effort);
}

bool constraint_holds(const struct constraint *constraint, const json_t *value,
                      struct effort *effort)
{
    if (!constraint)
        return true;
    return (constraint->types & 1U << value_type_of(value)) &&
           (!constraint->constant || values_equal(constraint->constant, value)) &&
           (!constraint->choices || is_among(constraint->choices, value)) &&
           (!json_is_number(value) || number_holds(constraint, number_of(value))) &&
           (!json_is_string(value) || string_holds(constraint, value, effort)) &&
           (!json_is_array(value) || array_holds(constraint, value, effort)) &&
           (!json_is_object(value) || object_holds(constraint, value, effort)) &&
           logic_holds(constraint, value, effort);
}
