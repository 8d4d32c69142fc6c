/* Finds what is valid in a policy but does not mean what it seems to. */
#include "schema/policy.h"

struct review {
    struct arena *arena;
    struct strings *warnings;
    const struct rule *rule;
    const char *place; /* "rule 2 (exec), argument \"name\"" */
};

#define warn(review, format, ...)                                                                  \
    list_push((review)->arena, (review)->warnings,                                                 \
              text_format((review)->arena, "%s: " format, (review)->place, ##__VA_ARGS__))

/* Keywords that look at values of one type, and pass all others. */
static const struct {
    const char *keyword;
    enum value_type type;
} typed_keywords[] = {
    {"pattern", TYPE_STRING},
    {"minLength", TYPE_STRING},
    {"maxLength", TYPE_STRING},
    {"minimum", TYPE_INTEGER},
    {"maximum", TYPE_INTEGER},
    {"exclusiveMinimum", TYPE_INTEGER},
    {"exclusiveMaximum", TYPE_INTEGER},
    {"multipleOf", TYPE_INTEGER},
    {"items", TYPE_ARRAY},
    {"minItems", TYPE_ARRAY},
    {"maxItems", TYPE_ARRAY},
    {"properties", TYPE_OBJECT},
    {"required", TYPE_OBJECT},
    {"additionalProperties", TYPE_OBJECT},
};

static void review_types(const struct review *review, const struct constraint *constraint,
                         unsigned types)
{
    array_each (entry, typed_keywords) {
        if (!json_object_get(constraint->written, entry->keyword))
            continue;
        const char *type = type_names[entry->type == TYPE_INTEGER ? TYPE_NUMBER : entry->type];
        if (!(types & 1U << entry->type))
            warn(review, "\"%s\" has no effect, since \"type\" rules out any %s", entry->keyword,
                 type);
        else if (types == EVERY_TYPE && !constraint->choices && !constraint->constant)
            warn(review,
                 "\"%s\" with no \"type\" matches every value that is no %s (add "
                 "\"type\": \"%s\")",
                 entry->keyword, type, type);
    }
}

/* Where the alternative that starts at `at` ends: the next `|` outside any group or class. */
static const char *end_of_alternative(const char *at)
{
    bool in_class = false;
    for (int depth = 0; *at && (*at != '|' || depth || in_class); at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (in_class || *at == '[')
            in_class = *at != ']';
        else
            depth += (*at == '(') - (*at == ')');
    }
    return at;
}

/* An `allow` needs both ends tied, unless it plainly asks for a prefix. A `forbid` that is tied at
 * one end errs on the side of refusing. */
static bool is_anchored(const char *alternative, enum effect effect)
{
    if (text_after(alternative, "(?i)"))
        alternative += strlen("(?i)");
    bool start = *alternative == '^' || text_after(alternative, "\\A");
    bool end = (text_ends_with(alternative, "$") && !text_ends_with(alternative, "\\$")) ||
               text_ends_with(alternative, "\\z");
    bool prefix = text_ends_with(alternative, "/") || text_ends_with(alternative, ".*");
    return effect == EFFECT_ALLOW ? start && (end || prefix) : start || end;
}

static void review_pattern(const struct review *review, const char *pattern)
{
    for (const char *at = pattern, *end;; at = end + 1) {
        end = end_of_alternative(at);
        if (!is_anchored(text_copy(review->arena, at, end - at), review->rule->effect))
            break;
        if (!*end)
            return;
    }
    warn(review,
         "the pattern \"%.100s\" lacks an anchor, so it also matches within a longer string "
         "(write ^(...)$ to match the whole)",
         pattern);
}

/* `types` is what the schemas around this one leave of the same value. */
static void review_constraint(const struct review *review, const struct constraint *constraint,
                              unsigned types)
{
    if (!constraint)
        return;
    types &= constraint->types;
    review_types(review, constraint, types);
    if (constraint->pattern.code)
        review_pattern(review, constraint->pattern.text.data);
    if (json_object_get(constraint->written, "format"))
        warn(review, "\"format\" is an annotation and checks nothing (use \"pattern\")");
    if (!constraint->condition != !(constraint->then || constraint->otherwise))
        warn(review, "\"if\" has no effect without \"then\" or \"else\", nor they without it");

    const struct constraints *lists[] = {&constraint->all_of, &constraint->any_of,
                                         &constraint->one_of};
    array_each (list, lists)
        list_each (part, *list)
            review_constraint(review, *part, types);
    review_constraint(review, constraint->negated, types);
    review_constraint(review, constraint->condition, types);
    review_constraint(review, constraint->then,
                      constraint->condition ? types & constraint->condition->types : types);
    review_constraint(review, constraint->otherwise, types);
    review_constraint(review, constraint->items, EVERY_TYPE);
    review_constraint(review, constraint->additional, EVERY_TYPE);
    list_each (property, &constraint->properties)
        review_constraint(review, property->constraint, EVERY_TYPE);
}

static const struct {
    const char *tool, *argument;
    enum value_type type;
} built_in_arguments[] = {
    {"exec", "name", TYPE_STRING},    {"exec", "path", TYPE_STRING},
    {"exec", "args", TYPE_ARRAY},     {"read", "path", TYPE_STRING},
    {"write", "path", TYPE_STRING},   {"device", "path", TYPE_STRING},
    {"connect", "host", TYPE_STRING}, {"connect", "port", TYPE_INTEGER},
    {"http", "host", TYPE_STRING},    {"http", "method", TYPE_STRING},
    {"http", "path", TYPE_STRING},
};

bool tool_is_built_in(const char *tool)
{
    array_each (known, built_in_arguments)
        if (text_equal(known->tool, tool))
            return true;
    return false;
}

static void review_built_in(const struct review *review, const struct property *argument)
{
    struct strings names = {0};
    array_each (known, built_in_arguments) {
        if (!text_equal(known->tool, review->rule->tool))
            continue;
        list_push(review->arena, &names, known->argument);
        unsigned types = argument->constraint->types;
        if (text_equal(known->argument, argument->name) && types && !(types & 1U << known->type))
            warn(review, "it is always of type %s, so the rule never matches",
                 type_names[known->type]);
    }
    if (names.count && !strings_contain(&names, argument->name))
        warn(review, "a run never passes it (there are %s)",
             strings_join(review->arena, &names, ", "));
}

/* Whether `rule` is the first of a tool's rules, and none of them allows. */
static bool opens_only_forbids(const struct policy *policy, const struct rule *rule)
{
    list_each (other, policy)
        if (text_equal(other->tool, rule->tool) && (other < rule || other->effect == EFFECT_ALLOW))
            return false;
    return true;
}

struct strings policy_warnings(struct arena *arena, const struct policy *policy)
{
    struct strings warnings = {0};
    list_each (rule, policy) {
        const char *place =
            text_format(arena, "rule %td (%.100s)", rule - policy->items + 1, rule->tool);
        struct review review = {arena, &warnings, rule, place};
        if (rule->arguments.count && opens_only_forbids(policy, rule))
            warn(&review, "no rule allows this tool, so what is not forbidden is refused as well "
                          "(add an \"allow\" with no arguments)");
        list_each (argument, &rule->arguments) {
            review.place = text_format(arena, "%s, argument \"%.100s\"", place, argument->name);
            review_built_in(&review, argument);
            review_constraint(&review, argument->constraint, EVERY_TYPE);
        }
    }
    return warnings;
}
