/* Each probe tries one thing and prints what it saw. The rig decides what that means. */
#pragma once

/* What the rig has laid out in the decoy host. */
struct scene {
    const char *folder;  /* holds `private`, `readable` and `writable` */
    const char *address; /* of the mock servers */
    const char *name;    /* of the property at hand */
};

struct probe {
    const char *name;
    void (*look)(const struct scene *scene);
    void (*change)(const char *folder); /* called for the property's own folder in all three */
    const char *files;                  /* to print, with spaces between them */
};

/* Each ends with a null name. A property may be in several. WASI has only the first. */
extern const struct probe portable_probes[], native_probes[], network_probes[];

struct path {
    char text[1024];
};
struct path join(const char *folder, const char *name);
void print_file(const char *path);
