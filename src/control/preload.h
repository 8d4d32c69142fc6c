/* Which tasks a preloaded interpreter can serve. */
#pragma once

#include "control/plan.h"

/* How many words of a Python command come before `-c CODE`, `-m MODULE` or the script. 0 if it is
 * not such a command, or has an option whose effect a template would not share. */
size_t interpreter_words(const struct strings *command);
/* What a template runs: the task's interpreter and its options, `script`, and the modules. */
const char *template_program(const struct plan *plan);
struct strings template_arguments(struct arena *arena, const struct plan *plan, const char *script);
/* Holds for any task that does not ask for one. */
bool check_preload(const struct plan *plan, struct error *error);
