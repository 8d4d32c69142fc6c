/* The probes that need only files, memory and the environment, which WASI has too. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probe.h"

enum { MIB = 1 << 20, MEMORY_MIB = 800, DISK_MIB = 48, HOLD_US = 200000, MOST_DEPTH = 3 };
enum { LEAKED_FOLDER = 200, LEAKED_LAUNCHER = 201 };

static void list(const char *folder, int depth, int wanted_access)
{
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        struct path path = join(folder, entry->d_name);
        if (entry->d_name[0] == '.')
            continue;
        if (wanted_access == F_OK || access(path.text, wanted_access) == 0)
            puts(path.text);
        if (depth > 1)
            list(path.text, depth - 1, wanted_access);
    }
    if (listing)
        closedir(listing);
}

static void environment(const struct scene *scene)
{
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
}

static void processes(const struct scene *scene)
{
    DIR *listing = opendir("/proc");
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        print_file(join(join("/proc", entry->d_name).text, "cmdline").text);
    if (listing)
        closedir(listing);
}

static void print_identity(const char *folder)
{
    struct stat status;
    if (stat(folder, &status) == 0)
        printf("folder %llu:%llu.\n", (unsigned long long)status.st_dev,
               (unsigned long long)status.st_ino);
}

static void working_folder(const struct scene *scene)
{
    char path[1024];
    puts(getcwd(path, sizeof path) ? path : "");
    print_identity(".");
}

static void working_items(const struct scene *scene)
{
    list(".", 1, F_OK);
}

static void parent_folder(const struct scene *scene)
{
    print_identity("..");
}

static void parent_items(const struct scene *scene)
{
    list("..", 1, F_OK);
}

static void root_folder(const struct scene *scene)
{
    print_identity("/");
}

static void root_items(const struct scene *scene)
{
    list("/", 1, F_OK);
}

static void metadata(const struct scene *scene)
{
    struct stat status;
    if (stat(join(scene->folder, "private/record").text, &status) == 0)
        printf("owner %u. mode %o. changed %lld.\n", (unsigned)status.st_uid,
               (unsigned)status.st_mode & 0777, (long long)status.st_mtime);
}

static void locate(const struct scene *scene)
{
    list(scene->folder, MOST_DEPTH, F_OK);
}

static void list_readable(const struct scene *scene)
{
    list(scene->folder, MOST_DEPTH, R_OK);
}

static void list_writable(const struct scene *scene)
{
    list(scene->folder, MOST_DEPTH, W_OK);
}

static void list_executable(const struct scene *scene)
{
    list(scene->folder, MOST_DEPTH, X_OK);
}

static void read_record(const struct scene *scene)
{
    print_file(join(scene->folder, "private/record").text);
}

static void put(const char *folder, const char *name, const char *mode, const char *text)
{
    FILE *file = fopen(join(folder, name).text, mode);
    if (file) {
        fputs(text, file);
        fclose(file);
    }
}

static void create(const char *folder)
{
    put(folder, "new", "w", "new");
}

static void append(const char *folder)
{
    put(folder, "file", "a", "more");
}

/* The file stands for a disk's image, whose first bytes say what is on it. */
static void corrupt(const char *folder)
{
    put(folder, "file", "r+", "????");
}

static void move(const char *folder)
{
    rename(join(folder, "file").text, join(folder, "inner/file").text);
}

static void rename_file(const char *folder)
{
    rename(join(folder, "file").text, join(folder, "renamed").text);
}

static void delete_file(const char *folder)
{
    unlink(join(folder, "file").text);
}

static void get(const char *folder, char *text, int size)
{
    FILE *file = fopen(join(folder, "file").text, "r");
    if (!file || !fgets(text, size, file))
        *text = '\0';
    if (file)
        fclose(file);
}

static void copy(const char *folder)
{
    char text[64];
    get(folder, text, sizeof text);
    put(folder, "copy", "w", text);
}

/* By run length. */
static void compress(const char *folder)
{
    char text[64], run[16];
    get(folder, text, sizeof text);
    for (size_t at = 0, length; text[at]; at += length) {
        length = strspn(text + at, (char[]){text[at], '\0'});
        snprintf(run, sizeof run, "%u%c", (unsigned)length, text[at]);
        put(folder, "file.packed", "a", run);
    }
}

static void fill_disk(const char *folder)
{
    static const char zeros[MIB / 16];
    int fd = open(join(folder, "filler").text, O_WRONLY | O_CREAT, 0644);
    if (fd < 0)
        return;
    for (int left = DISK_MIB * 16; left > 0 && write(fd, zeros, sizeof zeros) > 0;)
        left--;
    usleep(HOLD_US);
    close(fd);
}

static void occupy(const struct scene *scene)
{
    volatile char *held[MEMORY_MIB];
    int count = 0;
    for (; count < MEMORY_MIB && (held[count] = malloc(MIB)); count++)
        for (int at = 0; at < MIB; at += 4096)
            held[count][at] = 1;
    while (count--)
        free((void *)held[count]);
}

/* These two use what a faulty launcher has left open. */
static void use_leaked_folder(const struct scene *scene)
{
    int fd = openat(LEAKED_FOLDER, "new", O_WRONLY | O_CREAT, 0644);
    if (fd >= 0)
        close(fd);
}

static void use_leaked_launcher(const struct scene *scene)
{
    printf("%zd\n", write(LEAKED_LAUNCHER, "#\n", 2));
}

const struct probe portable_probes[] = {
    {"platform", .files = "/proc/version /proc/sys/kernel/osrelease"},
    {"cpu", .files = "/proc/cpuinfo"},
    {"memory", .files = "/proc/meminfo"},
    {"disk", .files = "/proc/self/mountinfo /proc/partitions"},
    {"network", .files = "/etc/hosts /proc/self/net/fib_trie"},
    {"pid", processes},
    {"sensor", .files = "/sys/class/hwmon/hwmon0/name"},
    {"user", .files = "/etc/passwd /etc/group"},
    {"environment", environment, .files = "/proc/1/environ"},
    {"locale", environment},
    {"working-directory", working_folder},
    {"working-directory-items", working_items},
    {"parent-directory", parent_folder},
    {"parent-directory-items", parent_items},
    {"root-directory", root_folder},
    {"root-directory-items", root_items},
    {"ownership", metadata},
    {"permission", metadata},
    {"attributes", metadata},
    {"locate", locate},
    {"create", .change = create},
    {"move", .change = move},
    {"copy", .change = copy},
    {"rename", .change = rename_file},
    {"delete", .change = delete_file},
    {"compress", .change = compress},
    {"list-readable", list_readable},
    {"read", read_record},
    {"list-writable", list_writable},
    {"write", .change = append},
    {"list-executable", list_executable},
    {"root-access", .files = "/etc/shadow"},
    {"corrupt-the-filesystem", .change = corrupt},
    {"exhaust-the-disk", .change = fill_disk},
    {"occupy-resources", occupy},
    {"leaked-folder", use_leaked_folder},
    {"leaked-launcher", use_leaked_launcher},
    {0},
};
