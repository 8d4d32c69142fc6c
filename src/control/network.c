#include "control/network.h"

#include "control/match.h"

static bool fail_unknown_secret(const struct secrets *known, const char *name, struct error *error)
{
    SCOPED_ARENA(scratch);
    struct strings names = {0};
    list_each (secret, known)
        list_push(scratch, &names, secret->name);
    const char *cure =
        names.count ? text_format(scratch, "did you mean \"%s\"?", text_nearest(name, &names))
                    : "define it under the config's \"secrets\"";
    return fail(error, ERROR_INVALID, "secrets: the config has no secret \"%.100s\" (%s)", name,
                cure);
}

bool secrets_granted(struct arena *arena, const struct plan *plan, struct secrets *granted,
                     struct error *error)
{
    list_each (entry, &plan->manifest.secrets) {
        const char *name = *entry + strlen(SECRET_PREFIX);
        const struct secret *secret = secrets_find(&plan->config->secrets, name);
        if (!secret)
            return fail_unknown_secret(&plan->config->secrets, name, error);
        list_push(arena, granted, *secret);
    }
    return true;
}

static const struct constraint *constraint_on(const struct rule *rule, const char *name)
{
    list_each (argument, &rule->arguments)
        if (text_equal(argument->name, name))
            return argument->constraint;
    return NULL;
}

static bool inspects(const struct policy *policy, const json_t *host)
{
    list_each (rule, policy) {
        struct effort effort = FRESH_EFFORT;
        if (text_equal(rule->tool, "http") &&
            (constraint_holds(constraint_on(rule, "host"), host, &effort) || effort.gave_up))
            return true;
    }
    return false;
}

bool policies_inspect(const struct policies *policies, const char *host)
{
    SCOPED_ARENA(scratch);
    const json_t *value = arena_keep_json(scratch, json_string(host));
    return inspects(&policies->config, value) || inspects(&policies->task, value) ||
           inspects(&policies->replaced, value);
}

static bool judges_paths(const struct policy *policy)
{
    list_each (rule, policy)
        if (text_equal(rule->tool, "http") && constraint_on(rule, "path"))
            return true;
    return false;
}

bool policies_judge_paths(const struct policies *policies)
{
    return judges_paths(&policies->config) || judges_paths(&policies->task);
}

static int hex_digit(char digit)
{
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    const char *found = digit ? strchr(digits, digit) : NULL;
    return found ? (int)(found - digits) % 16 : -1;
}

/* NULL for a broken escape or a control byte. */
static const char *percent_decode(struct arena *arena, const char *text, size_t length)
{
    char *decoded = arena_alloc(arena, length + 1), *next = decoded;
    for (size_t at = 0; at < length; at++) {
        int byte = (unsigned char)text[at];
        if (byte == '%') {
            if (hex_digit(text[at + 1]) < 0 || hex_digit(text[at + 2]) < 0)
                return NULL;
            byte = hex_digit(text[at + 1]) * 16 + hex_digit(text[at + 2]);
            at += 2;
        }
        if (byte < ' ')
            return NULL;
        *next++ = (char)byte;
    }
    return decoded;
}

const char *request_path(struct arena *arena, const char *target)
{
    /* Some servers take `\` for `/`, drop `;` and what follows it, or decode a second time. */
    static const char *const ambiguous[] = {"//", "/./", "/../", "\\", ";", "%"};
    const char *path = percent_decode(arena, target, strcspn(target, "?"));
    if (!path || *target != '/' || strchr(target, '#') || !bytes_are_utf8(bytes_of(path)) ||
        text_ends_with(path, "/.") || text_ends_with(path, "/.."))
        return NULL;
    array_each (part, ambiguous)
        if (strstr(path, *part))
            return NULL;
    return path;
}
