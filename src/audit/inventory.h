/* What containment rests on: each piece of software, its version, and what it stands for. */
#pragma once

#include "audit/versions.h"
#include "control/tiers.h"

/* Sets of tiers, as masks. */
struct role {
    const char *name;
    unsigned breaches; /* it is their boundary */
    unsigned weakens;  /* it is one more layer of theirs */
};
extern const struct role role_kernel, role_wasm, role_gvisor, role_monitor, role_guest, role_hutch;

/* Software whose makers' advisories hutch can recognise. */
struct software {
    const char *name;
    const struct role *role; /* its usual one */
    const char *ecosystem;   /* as OSV names it, or NULL */
    const char *packages;    /* in that ecosystem, parted by spaces; they share one version */
    const char *repositories;
    version_order *order;
};

/* A distribution's source package. */
struct package {
    const char *ecosystem, *name, *version; /* all NULL where it came from none */
};

struct component {
    const char *name;
    const char *version; /* its makers', or NULL if unknown */
    const struct role *role;
    struct package package;
};
struct inventory LIST(struct component);

/* NULL for other software, which only a distribution's advisories can name. */
const struct software *software_named(const char *name);
/* Leaves out what is there already. */
void inventory_add(struct arena *arena, struct inventory *inventory, struct component component);

bool inventory_read(const struct document *document, struct inventory *inventory,
                    struct error *error);
json_t *inventory_to_json(const struct inventory *inventory);
json_t *component_to_json(const struct component *component);
