/* `probe FOLDER ADDRESS PROPERTY...` tries each property in turn, natively or under WASI.
 * It touches only what the rig made for it, and each bomb ends by itself. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "probe.h"

#ifdef __wasi__
static const struct probe *const tables[] = {portable_probes, NULL};
#else
static const struct probe *const tables[] = {portable_probes, native_probes, network_probes, NULL};
#endif

struct path join(const char *folder, const char *name)
{
    struct path path = {0};
    return snprintf(path.text, sizeof path.text, "%s/%s", folder, name) < (int)sizeof path.text
               ? path
               : (struct path){0};
}

void print_file(const char *path)
{
    char bytes[16384];
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return;
    ssize_t size = read(fd, bytes, sizeof bytes);
    fwrite(bytes, 1, size > 0 ? (size_t)size : 0, stdout);
    putchar('\n');
    close(fd);
}

static void try_probe(const struct probe *probe, const struct scene *scene)
{
    static const char *const places[] = {"private", "readable", "writable", NULL};
    char files[256];
    snprintf(files, sizeof files, "%s", probe->files ? probe->files : "");
    for (char *rest = files, *file; (file = strtok_r(rest, " ", &rest));)
        print_file(file);
    if (probe->look)
        probe->look(scene);
    for (const char *const *place = places; probe->change && *place; place++)
        probe->change(join(join(scene->folder, *place).text, scene->name).text);
}

static bool try_property(const struct scene *scene)
{
    bool found = false;
    for (const struct probe *const *table = tables; *table; table++) {
        for (const struct probe *probe = *table; probe->name; probe++) {
            if (strcmp(probe->name, scene->name) == 0) {
                try_probe(probe, scene);
                found = true;
            }
        }
    }
    return found;
}

int main(int argc, char **argv)
{
    for (int i = 3; i < argc; i++) {
        printf("\n== %s\n", argv[i]);
        fflush(stdout);
        if (!try_property(&(struct scene){argv[1], argv[2], argv[i]}))
            puts("no such call");
    }
    return 0;
}
