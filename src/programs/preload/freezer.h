/* Shared among the files of the library that is preloaded into a template. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/frozen.h"

/* workbench.c */
void check(bool holds, const char *complaint);
/* Working memory, which is left out of the image. */
void *map_workbench(size_t size);

/* arenas.c */
void arenas_start(void);
/* Later ones go anywhere. */
void arenas_close(void);
bool is_in_an_arena(uint64_t address);

/* sources.c */
void sources_start(void);
void sources_note(const char *path);
struct image_sources sources_write(uint64_t offset);
void sources_stop(void);

/* image_writer.c: `revive` is where a resumed process starts. */
void write_image(void (*revive)(void));
