/* The host's files that a template read. Its image serves only while they stay as they were. */
#pragma once

#include "base/moment.h"

/* Before the image is sealed. `start` is from before the template ran. Sets errno. */
bool template_sources_stamp(int image, struct moment start);
bool template_sources_hold(int image);
