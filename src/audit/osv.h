/* OSV records (schema 1.x) against an inventory. Each is matched as it is read, and only what
 * names a component is kept, so a whole dump fits in memory. */
#pragma once

#include <time.h>

#include "audit/inventory.h"

/* Of two records on one flaw, the later of these prevails. */
enum standing { STANDING_UNKNOWN, STANDING_CLEAR, STANDING_OPEN };

/* What one record says of one component that it names. */
struct mention {
    const struct component *component;
    bool by_package; /* the record is the distribution's, and not the makers' */
    enum standing standing;
    const char *fixed; /* the first version after this one that is not affected, if known */
    const char *summary;
    bool names_kvm;
    struct strings names;  /* of this very flaw, its id first */
    struct strings covers; /* those, and each flaw in an advisory that bundles several */
};

struct advisories {
    struct arena *arena;
    const struct inventory *inventory;
    size_t records;
    json_t *newest; /* {ecosystem: the latest `modified` among its records, in seconds} */
    struct LIST(struct mention) mentions;
};

#define ECOSYSTEM_OF_REPOSITORIES "GIT"

struct advisories advisories_for(struct arena *arena, const struct inventory *inventory);
/* Takes a record, a list of them, or {"vulns": list}. */
bool advisories_add(struct advisories *advisories, json_t *root, struct error *error);
/* From a file, or from every *.json below a folder. */
bool advisories_load(struct advisories *advisories, const char *path, struct error *error);

/* Whether records of `theirs`, such as "Ubuntu:24.04:LTS" or "Debian", apply to `ours`. */
bool ecosystem_applies(const char *theirs, const char *ours);
