#include "schema/policy.h"

const char *const effect_names[] = {"allow", "forbid", NULL};
const char *const fallback_names[] = {"error", "notify", "terminate", NULL};

static bool read_effect(const struct document *document, json_t *value, void *into,
                        struct error *error)
{
    return read_choice(value, effect_names, into, error);
}

static bool read_fallback(const struct document *document, json_t *value, void *into,
                          struct error *error)
{
    return read_choice(value, fallback_names, into, error);
}

static const struct field rule_fields[] = {
    {"tool", read_name, offsetof(struct rule, tool), true},
    {"arguments", read_properties, offsetof(struct rule, arguments)},
    {"effect", read_effect, offsetof(struct rule, effect), true},
    {"fallback_action", read_fallback, offsetof(struct rule, fallback)},
    {NULL},
};

bool read_policy(const struct document *document, json_t *value, void *into, struct error *error)
{
    if (!json_is_array(value))
        return fail(error, ERROR_INVALID,
                    "must be a list of rules, such as [{\"tool\": \"exec\", \"arguments\": {}, "
                    "\"effect\": \"allow\"}]");
    if (json_array_size(value) > POLICY_MAX_RULES)
        return fail(error, ERROR_INVALID, "has more than the limit of %d rules", POLICY_MAX_RULES);
    size_t index;
    json_t *item;
    json_array_foreach (value, index, item) {
        struct rule rule = {0};
        if (!read_fields(document, item, rule_fields, &rule, error))
            return fail_within(error, "rule %zu", index + 1);
        list_push(document->arena, (struct policy *)into, rule);
    }
    return true;
}
