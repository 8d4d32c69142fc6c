/* The programs that come with hutch, such as hutch-compare. */
#pragma once

#include "base/text.h"

/* The real path of one: beside the running program, as in a build folder, or in ../libexec/hutch,
 * as installed. NULL if it is in neither. PATH is never searched. */
const char *helper_path(struct arena *arena, const char *name);
