#include "schema/secret.h"

#include "schema/label.h"

static bool read_secret(const struct document *document, json_t *value, struct secret *secret,
                        struct error *error)
{
    static const struct field fields[] = {
        {"env", read_name, offsetof(struct secret, variable)},
        {"file", read_name, offsetof(struct secret, file)},
        {"allowed_sinks", read_sinks, offsetof(struct secret, sinks), true},
        {NULL},
    };
    if (!read_fields(document, value, fields, secret, error))
        return false;
    if (!secret->variable == !secret->file)
        return fail(error, ERROR_INVALID, "needs either \"env\" or \"file\"");
    if (secret->variable && strchr(secret->variable, '='))
        return fail(error, ERROR_INVALID, "env: must be a variable's name, without a value");
    list_each (sink, &secret->sinks)
        if (!text_after(*sink, "net:") && !text_after(*sink, "tool:") && !text_equal(*sink, "*"))
            return fail(error, ERROR_INVALID,
                        "allowed_sinks: a secret never enters the cell, so it cannot reach "
                        "\"%.200s\" (write net:HOST:PORT or tool:NAME)",
                        *sink);
    return true;
}

bool read_secrets(const struct document *document, json_t *value, void *into, struct error *error)
{
    if (!json_is_object(value))
        return fail(error, ERROR_INVALID, "must be an object that maps names to secrets");
    const char *name;
    json_t *entry;
    json_object_foreach (value, name, entry) {
        struct secret secret = {.name = name};
        if (!*name)
            return fail(error, ERROR_INVALID, "a name is empty");
        if (!read_secret(document, entry, &secret, error))
            return fail_within(error, "\"%.100s\"", name);
        list_push(document->arena, (struct secrets *)into, secret);
    }
    return true;
}

const struct secret *secrets_find(const struct secrets *secrets, const char *name)
{
    list_each (secret, secrets)
        if (text_equal(secret->name, name))
            return secret;
    return NULL;
}
