#include "judge/languages.h"

#include <sys/param.h>

#include "tools/catalogue.h"

enum { LARGEST_RUNTIME_STACK = 1 << 30 }; /* the JVM refuses more */

// clang-format off
#define CXX_OPTIONS "-O2 -std=gnu++20"

static const struct language builtin[] = {
    {
        .name = "python",
        .file = "main.py",
        .check = NAMES("python3", "-I", "-S", "-c",
                       "compile(open('main.py', 'rb').read(), 'main.py', 'exec')"),
        .command = NAMES("python3", "main.py"),
        .preloads_the_usual = true,
        .out_of_memory = NAMES("\nMemoryError"),
        .crashed = NAMES("\nTraceback (most recent call last):", "\nSyntaxError: ",
                         "\nIndentationError: ", "\nTabError: "),
        .rejected = NAMES("\nAssertionError", "\nEOFError", "\nIndexError", "\nStopIteration",
                          "\nUnicodeDecodeError", "\nValueError"),
    },
    {
        .name = "c",
        .file = "main.c",
        .build = NAMES("gcc", "-O2", "-std=gnu17", "-pipe", "-o", "main", "main.c", "-lm"),
        .command = NAMES("./main"),
    },
    {
        .name = "cpp",
        .file = "main.cpp",
        .build = NAMES("g++", "-O2", "-std=gnu++20", "-pipe", "-I{shared}", "-o", "main", "main.cpp"),
        .command = NAMES("./main"),
        .shared = {NAMES("sh", "-c",
                         "mkdir bits && echo '#include <bits/stdc++.h>' > /tmp/all.h && "
                         "g++ " CXX_OPTIONS " -x c++-header -o bits/stdc++.h.gch /tmp/all.h && "
                         "echo '#include_next <bits/stdc++.h>' > bits/stdc++.h"),
                   "bits/stdc++.h"},
        .build_tools = NAMES("cc"),
        .out_of_memory = NAMES("std::bad_alloc"),
    },
    {
        .name = "java",
        .file = "Main.java",
        .build = NAMES("javac", "-J-XX:+UseSerialGC", "-J-XX:TieredStopAtLevel=1", "-encoding",
                       "UTF-8", "Main.java"),
        .command = NAMES("java", "-XX:+UseSerialGC", "-XX:-UsePerfData",
                         "-XX:+ExitOnOutOfMemoryError", "-XX:+DisplayVMOutputToStderr",
                         "-Xss{stack_kib}k", "Main"),
        .out_of_memory = NAMES("java.lang.OutOfMemoryError"),
        .crashed = NAMES("\nException in thread ", "\nError: "),
        .rejected = NAMES("\" java.lang.NumberFormatException", "\" java.util.InputMismatchException",
                          "\" java.util.NoSuchElementException"),
    },
    {
        /* `go build` would have to write to its cache. The compiler and the linker only read. */
        .name = "go",
        .file = "main.go",
        .build = NAMES("sh", "-c",
                       "go tool compile -p main -complete -I \"$0\" -o /tmp/main.a *.go >&2 && "
                       "go tool link -L \"$0\" -s -w -o main /tmp/main.a", "{shared}"),
        .command = NAMES("./main"),
        .shared = {NAMES("sh", "-c",
                         "CGO_ENABLED=0 go list -export -gcflags=all=-dwarf=false "
                         "-f '{{.ImportPath}} {{.Export}}' std > /tmp/list && "
                         "while read -r name file; do [ -z \"$file\" ] || "
                         "install -D \"$file\" \"$name.a\" || exit; done < /tmp/list")},
        .build_tools = NAMES("go"),
        .out_of_memory = NAMES("\nfatal error: runtime: out of memory", "\nfatal error: out of memory"),
        .crashed = NAMES("\npanic: ", "\nfatal error: "),
    },
    {
        .name = "rust",
        .file = "main.rs",
        .build = NAMES("rustc", "-O", "--edition=2021", "-Cstrip=symbols", "-o", "main", "main.rs"),
        .command = NAMES("./main"),
        .out_of_memory = NAMES("\nmemory allocation of "),
    },
    {
        .name = "javascript",
        .file = "main.js",
        .check = NAMES("node", "--check", "main.js"),
        .command = NAMES("node", "--stack-size={stack_kib}", "main.js"),
        .out_of_memory = NAMES("JavaScript heap out of memory", "Array buffer allocation failed",
                               "Fatal JavaScript invalid size error"),
        .crashed = NAMES("\nNode.js v"),
    },
    {
        .name = "bash",
        .file = "main.sh",
        .build = NAMES("bash", "-O", "extglob", "-n", "main.sh"),
        .command = NAMES("bash", "main.sh"),
    },
};
// clang-format on

static bool read_shared(const struct document *document, json_t *value, void *into,
                        struct error *error)
{
    static const struct field fields[] = {
        {"command", read_command, offsetof(struct shared_work, command), .required = true},
        {"when", read_name, offsetof(struct shared_work, when)},
        {0},
    };
    return read_fields(document, value, fields, into, error);
}

static bool read_file_name(const struct document *document, json_t *value, void *into,
                           struct error *error)
{
    return read_name(document, value, into, error) &&
           (!strchr(json_string_value(value), '/') ||
            fail(error, ERROR_INVALID, "must be a file's name, without a folder"));
}

static const struct field language_fields[] = {
    {"file", read_file_name, offsetof(struct language, file), .required = true},
    {"build", read_command, offsetof(struct language, build)},
    {"check", read_command, offsetof(struct language, check)},
    {"command", read_command, offsetof(struct language, command), .required = true},
    {"tools", read_names, offsetof(struct language, tools)},
    {"build_tools", read_names, offsetof(struct language, build_tools)},
    {"preload", read_names, offsetof(struct language, preload)},
    {"shared", read_shared, offsetof(struct language, shared)},
    {"out_of_memory", read_names, offsetof(struct language, out_of_memory)},
    {"crashed", read_names, offsetof(struct language, crashed)},
    {"rejected", read_names, offsetof(struct language, rejected)},
    {0},
};

static bool read_configured(struct arena *arena, json_t *value, const char *name,
                            const struct language **language, struct error *error)
{
    struct language *own = arena_new(arena, struct language);
    own->name = name;
    *language = own;
    return read_fields(&(struct document){arena}, value, language_fields, own, error) ||
           fail_within(error, "config: languages: %s", name) || blame_on(error, BLAME_HOST);
}

bool language_find(struct arena *arena, const struct config *config, const char *name,
                   const struct language **language, struct error *error)
{
    struct strings names = {0};
    const char *key;
    json_t *value;
    if (config->languages && !json_is_object(config->languages))
        return fail(error, ERROR_INVALID, "config: languages: must be a JSON object") ||
               blame_on(error, BLAME_HOST);
    json_object_foreach (config->languages, key, value) {
        if (text_equal(key, name))
            return read_configured(arena, value, name, language, error);
        list_push(arena, &names, key);
    }
    array_each (known, builtin) {
        *language = known;
        if (text_equal(known->name, name))
            return true;
        list_push(arena, &names, known->name);
    }
    strings_sort_unique(&names);
    return fail(error, ERROR_INVALID, "language: \"%.100s\" is not one of %s", name,
                strings_join(arena, &names, ", "));
}

static const char *replace(struct arena *arena, const char *word, const char *name,
                           const char *value)
{
    const char *at = strstr(word, name);
    return at ? text_format(arena, "%.*s%s%s", (int)(at - word), word, value,
                            replace(arena, at + strlen(name), name, value))
              : word;
}

struct strings language_expand(struct arena *arena, const struct strings *words, const char *shared,
                               int64_t stack)
{
    /* A runtime that counts its own stack must notice the end of it before the kernel does. */
    const char *stack_kib =
        text_format(arena, "%lld", (long long)MIN(stack, LARGEST_RUNTIME_STACK) / 1024 * 7 / 8);
    struct strings expanded = {0};
    list_each (word, words)
        if (shared || !strstr(*word, "{shared}"))
            list_push(arena, &expanded,
                      replace(arena, replace(arena, *word, "{stack_kib}", stack_kib), "{shared}",
                              shared));
    return expanded;
}
