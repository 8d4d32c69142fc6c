/* What the fuzz targets share. A target gives each input to several parsers, so a seed is simply a
 * file of one of their kinds. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "base/text.h"

/* Each target defines this. `input` has no NUL after it, so that a read past its end is caught. */
void fuzz(struct arena *arena, struct bytes input);

/* A file in memory that holds `content`, open at its start until the arena is freed. */
int file_holding(struct arena *arena, struct bytes content);

/* A broken promise is a crash, which libFuzzer reports with its input. */
#define expect(holds) ((holds) ? (void)0 : abort())
