/* Reads the value that Z3 chose. */
#include "compare/unknowns.h"

enum { LONGEST_WITNESS = 1 << 20 }; /* characters of a string, or elements of an array */

static Z3_ast chosen(Z3_context z3, Z3_model model, Z3_ast term)
{
    Z3_ast value = term;
    Z3_model_eval(z3, model, term, true, &value);
    return value;
}

static bool chosen_truth(Z3_context z3, Z3_model model, Z3_ast term)
{
    return Z3_get_bool_value(z3, chosen(z3, model, term)) == Z3_L_TRUE;
}

static json_t *chosen_number(Z3_context z3, const struct unknown *value, Z3_model model)
{
    Z3_ast whole = chosen(z3, model, value->whole);
    double fraction = Z3_get_numeral_double(z3, chosen(z3, model, value->fraction));
    int64_t integer;
    if (fraction == 0 && Z3_get_numeral_int64(z3, whole, &integer))
        return json_integer(integer);
    return json_real(Z3_get_numeral_double(z3, whole) + fraction);
}

static json_t *chosen_string(struct problem *problem, const struct unknown *value, Z3_model model,
                             size_t length)
{
    if (!value->text)
        return json_stringn(memset(arena_alloc(problem->arena, length + 1), 'a', length), length);
    struct bytes text =
        string_of_term(problem->arena, &problem->alphabet, chosen(problem->z3, model, value->text));
    return json_stringn(text.data, text.size);
}

static json_t *chosen_array(struct problem *problem, const struct unknown *value, Z3_model model,
                            size_t length)
{
    json_t *array = arena_keep_json(problem->arena, json_array()), *element = json_null();
    for (size_t i = 0; i < length; i++) {
        if (i < value->elements.count)
            element = arena_keep_json(problem->arena,
                                      unknown_in_model(problem, value->elements.items[i], model));
        if (json_array_append(array, element) != 0)
            return NULL;
    }
    return json_incref(array);
}

static json_t *chosen_object(struct problem *problem, const struct unknown *value, Z3_model model)
{
    json_t *object = arena_keep_json(problem->arena, json_object());
    list_each (member, &value->members)
        if (chosen_truth(problem->z3, model, member->present) &&
            json_object_set_new(object, member->name,
                                unknown_in_model(problem, member->value, model)) != 0)
            return NULL;
    return json_incref(object);
}

json_t *unknown_in_model(struct problem *problem, const struct unknown *value, Z3_model model)
{
    Z3_context z3 = problem->z3;
    int type = TYPE_NULL, length = 0;
    Z3_get_numeral_int(z3, chosen(z3, model, value->type), &type);
    bool fits = Z3_get_numeral_int(z3, chosen(z3, model, value->length), &length) &&
                length <= LONGEST_WITNESS;
    switch (type) {
    case TYPE_BOOLEAN:
        return json_boolean(chosen_truth(z3, model, value->truth));
    case TYPE_INTEGER:
    case TYPE_NUMBER:
        return chosen_number(z3, value, model);
    case TYPE_STRING:
        return fits ? chosen_string(problem, value, model, length) : NULL;
    case TYPE_ARRAY:
        return fits ? chosen_array(problem, value, model, length) : NULL;
    case TYPE_OBJECT:
        return chosen_object(problem, value, model);
    default:
        return json_null();
    }
}
