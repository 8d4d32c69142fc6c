/* The algebra of labels. The join is associative, commutative and idempotent, label_public() is its
 * identity, and it never allows a sink that either side forbids. */
#pragma once

#include "schema/label.h"

/* No source, public, every sink: unlabelled data, and a cell that has read nothing. */
struct label label_public(void);
/* Sources united, the higher sensitivity, sinks intersected. Shares strings with both. */
struct label label_join(struct arena *arena, const struct label *a, const struct label *b);
/* Whether joining `other` to `label` would change nothing. */
bool label_includes(const struct label *label, const struct label *other);

/* Whether `family` is `sink` or stands for it. The families are `*`, `net:*`, `tool:*`,
 * `net:*.DOMAIN:PORT`, and a `file:` path whose last component is `**`. Any two are nested or
 * disjoint, which is what keeps an intersection exact. */
bool sink_covers(const char *family, const char *sink);
/* `sink` is spelled as read_sinks() would leave it. */
bool sinks_allow(const struct strings *sinks, const char *sink);
bool label_allows(const struct label *label, const char *sink);

/* "source=a,b sensitivity=sensitive", as a flow entry ends. */
const char *label_origin_text(struct arena *arena, const struct label *label);
/* "source=a,b sensitivity=sensitive sinks=diff,stdout", as a file entry ends. */
const char *label_text(struct arena *arena, const struct label *label);

/* Sorts by path, and joins the labels of a path that is there twice. */
void labelled_paths_sort(struct arena *arena, struct labelled_paths *paths);
/* The join of the labels on an absolute path and on each folder above it. */
struct label label_at(struct arena *arena, const struct labelled_paths *sorted, const char *path);
