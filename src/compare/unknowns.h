/* A JSON value that Z3 is to choose, and what constraints say of it.
 *
 * Every real value has a counterpart here that satisfies the same constraints, so "no such value"
 * can be believed. The converse fails only for what Z3 cannot express, such as a look-ahead, which
 * becomes a free truth value. So a value that Z3 finds must be checked by the evaluator. */
#pragma once

#include "compare/alphabet.h"
#include "schema/constraint.h"

struct problem {
    struct arena *arena;
    Z3_context z3;
    Z3_solver solver;
    struct alphabet alphabet;
};

struct terms LIST(Z3_ast);

struct member {
    const char *name;
    Z3_ast present;
    struct unknown *value;
};

/* A truth value that stands for a piece of a schema. */
struct claim {
    const json_t *about;
    const struct constraint *constraint;
    Z3_ast term;
};
struct claims LIST(struct claim);

struct unknown {
    Z3_ast type;                   /* a value_type; TYPE_NUMBER only where there is a fraction */
    Z3_ast truth, whole, fraction; /* a number is whole + fraction */
    Z3_ast text;                   /* NULL until a constant or a pattern speaks of it */
    Z3_ast length; /* of a string or an array; an array's last element is repeated to fill it */
    struct LIST(struct unknown *) elements;
    struct LIST(struct member) members;

    struct claims untranslated;                                       /* free truth values */
    struct claims every_element, every_other_member, no_other_member; /* defined on closing */
};

struct unknown *unknown_new(struct problem *problem);
struct member unknown_member(struct problem *problem, struct unknown *object, const char *name);
Z3_ast unknown_is(struct problem *problem, const struct unknown *value, enum value_type type);
Z3_ast unknown_satisfies(struct problem *problem, struct unknown *value,
                         const struct constraint *constraint);
/* Once all has been said of a value: gives it enough parts to break each claim about all of them.
 */
void unknown_close(struct problem *problem, struct unknown *value);
/* A new reference, or NULL if the value is too large to write. */
json_t *unknown_in_model(struct problem *problem, const struct unknown *value, Z3_model model);

Z3_ast all_of(Z3_context z3, const struct terms *terms);
Z3_ast any_of(Z3_context z3, const struct terms *terms);
#define BOTH(z3, a, b) Z3_mk_and(z3, 2, (Z3_ast[]){a, b})
