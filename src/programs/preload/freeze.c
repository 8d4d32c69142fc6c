/* Preloaded into the template interpreter. When that sends itself SIGUSR2, the handler writes the
 * whole process to NEW_IMAGE_FD and exits. In each process that is resumed from the image, the same
 * handler returns instead, and the kernel takes the registers back from its frame. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/frozen.h"

enum { ARENA_ALIGNMENT = 1 << 20, LARGE_MAPPING = 4 << 20 };

/* What the kernel holds for a process, and a new one must be told again. */
static struct {
    sigjmp_buf handler;
    struct sigaction actions[NSIG];
    char name[16];
    int *thread_id;
    void *robust_list;
    size_t robust_list_size;
} kept;

/* Python's arenas are laid side by side, far below the libraries, to be told from other memory. */
static struct {
    char *start, *end;
    bool is_closed;
} arenas;

static struct {
    char *paths; /* NULL in a process that has been resumed */
    size_t size;
} sources;

/* PyObjectArenaAllocator, which has been the same since Python 3.4. */
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*free)(void *context, void *arena, size_t size);
};
__attribute__((weak)) void PyObject_SetArenaAllocator(struct arena_allocator *allocator);

struct writer {
    struct image_header *header;
    uint64_t offset;
};

static void *allocate_arena(void *context, size_t size)
{
    char *arena = mmap(arenas.is_closed ? NULL : arenas.end, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!arenas.is_closed && arena == arenas.end)
        arenas.end += (size + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
    return arena == MAP_FAILED ? NULL : arena;
}

static void free_arena(void *context, void *arena, size_t size)
{
    munmap(arena, size);
}

/* Python has no way to C's exit() that does not first take the interpreter apart. */
__attribute__((visibility("default"))) void _exit(int status)
{
    enum { WITH_C_EXIT_HANDLERS = 0x68750000 }; /* as hutch_exit.py has it */
    if ((status & ~0xff) == WITH_C_EXIT_HANDLERS)
        exit(status & 0xff);
    for (;;)
        syscall(SYS_exit_group, status);
}

static void revive(void)
{
    sources.paths = NULL;
    *kept.thread_id = (int)syscall(SYS_set_tid_address, kept.thread_id);
    prctl(PR_SET_NAME, kept.name);
    syscall(SYS_set_robust_list, kept.robust_list, kept.robust_list_size);
    for (int number = 1; number < NSIG; number++)
        if (kept.actions[number].sa_handler != SIG_DFL && number != SIGUSR2)
            sigaction(number, &kept.actions[number], NULL);
    siglongjmp(kept.handler, 1);
}

static void check(bool holds, const char *complaint)
{
    if (!holds)
        _exit(write(STDERR_FILENO, complaint, strlen(complaint)) < 0 ? 2 : 1);
}

/* Not the cell's own files, nor bytecode, which stands for its source. */
static void note_source(const char *path)
{
    static const char *const own[] = {"/dev/", "/proc/", "/sys/", "/tmp/hutch/", "/memfd:"};
    if (!sources.paths || path[0] != '/' || strstr(path, "/__pycache__/"))
        return;
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (strncmp(path, own[i], strlen(own[i])) == 0)
            return;
    size_t size = strlen(path) + 1, at = __atomic_fetch_add(&sources.size, size, __ATOMIC_RELAXED);
    check(at + size <= IMAGE_MAX_SOURCES_BYTES, "the imports read too many files");
    memcpy(sources.paths + at, path, size);
}

/* Python opens its files by this. */
__attribute__((visibility("default"))) int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    bool makes = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = makes ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!makes && !(flags & O_DIRECTORY))
        note_source(path);
    return openat(AT_FDCWD, path, flags, mode);
}

static bool continues(struct region last, struct region next)
{
    return last.kind == REGION_MAPPED && next.kind == REGION_MAPPED &&
           last.protection == next.protection && last.start + last.size == next.start;
}

static void add_region(struct writer *writer, struct region region)
{
    check(writer->header->region_count < IMAGE_MAX_REGIONS, "it has too many mappings");
    if (region.kind == REGION_READ || region.kind == REGION_MAPPED) {
        region.offset = writer->offset;
        writer->offset += region.size;
        check(pwrite(NEW_IMAGE_FD, (void *)region.start, region.size, (off_t)region.offset) ==
                  (ssize_t)region.size,
              "its memory cannot be written out");
    }
    struct region *next = &writer->header->regions[writer->header->region_count];
    if (writer->header->region_count && continues(next[-1], region)) {
        next[-1].size += region.size;
    } else {
        *next = region;
        writer->header->region_count++;
    }
}

static bool is_blank(uint64_t page)
{
    static const char zeros[IMAGE_PAGE];
    return memcmp((void *)page, zeros, IMAGE_PAGE) == 0;
}

/* A mapping of the image is copied only where it is written to. But it does not give zeros after
 * MADV_DONTNEED or grow by mremap(), which an unknown allocator may count on. */
static bool can_be_mapped(struct region mapping, const char *line)
{
    return strchr(line, '/') || strstr(line, " [heap]") ||
           (mapping.start >= (uint64_t)arenas.start && mapping.start < (uint64_t)arenas.end);
}

/* Finds or adds the file that a line names. The name of one that was removed leads nowhere. */
static bool take_file(struct image_header *header, const char *line, uint16_t *index)
{
    const char *path = strchr(line, '/');
    struct stat status;
    if (!path || !header->program[0] || strlen(path) >= IMAGE_PATH_BYTES ||
        stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    for (*index = 0; *index < header->file_count; ++*index)
        if (strcmp(header->files[*index].path, path) == 0)
            return true;
    if (header->file_count == IMAGE_MAX_FILES)
        return false;
    struct image_file *file = &header->files[header->file_count++];
    *file = (struct image_file){"", status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    memcpy(file->path, path, strlen(path));
    return true;
}

/* Other writable memory is read in, without its pages of zeros. */
static void add_mapping(struct writer *writer, struct region mapping, const char *line)
{
    bool copied = mapping.protection & PROT_WRITE && !can_be_mapped(mapping, line);
    if (!copied && mapping.protection & PROT_READ)
        mapping.kind = REGION_MAPPED;
    add_region(writer, mapping);
    uint64_t end = copied ? mapping.start + mapping.size : mapping.start;
    for (uint64_t start = mapping.start, stop; start < end; start = stop + IMAGE_PAGE) {
        for (stop = start; stop < end && !is_blank(stop);)
            stop += IMAGE_PAGE;
        if (stop > start)
            add_region(writer, (struct region){start, stop - start, .kind = REGION_READ});
    }
}

/* A line is START-END PERMISSIONS OFFSET DEVICE INODE NAME. Memory that a fork wipes holds a random
 * generator's state, such as that of getrandom() since glibc 2.41, and must not be shared. */
static void add_line(struct writer *writer, char *line, bool wiped_on_fork, bool is_unwritten)
{
    struct image_header *header = writer->header;
    struct region mapping = {.start = strtoull(line, &line, 16)};
    mapping.size = strtoull(line + 1, &line, 16) - mapping.start;
    mapping.protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
                         (line[3] == 'x' ? PROT_EXEC : 0);
    mapping.kind = strstr(line, " [stack]") ? REGION_STACK : REGION_EMPTY;
    if (strstr(line, " [heap]") && !header->heap_start)
        header->heap_start = mapping.start;
    if (strstr(line, " [vdso]") || strstr(line, " [vvar")) {
        check(header->kernel_count < IMAGE_MAX_KERNEL_REGIONS, "this kernel's vDSO is unknown");
        header->kernel[header->kernel_count++] = mapping;
    } else if (wiped_on_fork) {
        mapping.kind = REGION_WIPED;
        add_region(writer, mapping);
    } else if (!strstr(line, " [vsyscall]") && !strstr(line, "/memfd:workbench")) {
        check(line[2] != 'w' || line[4] != 's', "an import made shared memory");
        if (is_unwritten && line[1] == 'r' && line[2] != 'w' && mapping.size >= LARGE_MAPPING &&
            take_file(header, line, &mapping.file)) {
            mapping.kind = REGION_FILE;
            mapping.offset = strtoull(line + strlen(" rwxp"), NULL, 16);
            add_region(writer, mapping);
        } else {
            add_mapping(writer, mapping, line);
        }
        if (mapping.protection & PROT_EXEC && strchr(line, '/'))
            note_source(strchr(line, '/'));
    }
}

/* Each mapping's line is followed by details, whose names have capitals. The flags come last. */
static void add_listing(struct writer *writer, char *listing)
{
    bool is_unwritten = false;
    for (char *line, *mapping = NULL; (line = strtok_r(listing, "\n", &listing));) {
        if (*line < 'A' || *line > 'Z')
            mapping = line;
        else if (strncmp(line, "Anonymous:", 10) == 0)
            is_unwritten = !strtoull(line + 10, NULL, 10);
        else if (strncmp(line, "Swap:", 5) == 0)
            is_unwritten &= !strtoull(line + 5, NULL, 10);
        else if (mapping && strncmp(line, "VmFlags:", 8) == 0)
            add_line(writer, mapping, strstr(line, " wf"), is_unwritten);
    }
}

/* Its own working memory is a named mapping, so that it can be left out of the image. */
static void *map_workbench(size_t size)
{
    int bench = memfd_create("workbench", 0);
    void *memory = ftruncate(bench, (off_t)size) == 0
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, bench, 0)
                       : MAP_FAILED;
    check(memory != MAP_FAILED, "it has no memory left");
    close(bench);
    return memory;
}

static _Noreturn void write_image(void)
{
    enum { MAPS_BYTES = 16 << 20 };
    struct image_header *header = map_workbench(sizeof *header + MAPS_BYTES);
    char *maps = (char *)(header + 1);
    int listing = open("/proc/self/smaps", O_RDONLY);
    size_t size = 0;
    for (ssize_t more; (more = read(listing, maps + size, MAPS_BYTES - 1 - size)) > 0;)
        size += (size_t)more;
    check(size && size < MAPS_BYTES - 1, "its mappings cannot be listed");

    uint64_t first = (sizeof *header + IMAGE_PAGE - 1) / IMAGE_PAGE * IMAGE_PAGE;
    struct writer writer = {header, first};
    header->thread_pointer = (uint64_t)__builtin_thread_pointer();
    header->revive = revive;
    header->heap_end = (uint64_t)sbrk(0);
    header->stack_pointer = (uint64_t)__builtin_frame_address(0);
    header->vdso = getauxval(AT_SYSINFO_EHDR);
    const char *program = (const char *)getauxval(AT_EXECFN);
    if (strlen(program) < IMAGE_PATH_BYTES)
        memcpy(header->program, program, strlen(program));
    add_listing(&writer, maps);
    header->sources = (struct image_sources){writer.offset, sources.size};
    check(pwrite(NEW_IMAGE_FD, sources.paths, sources.size, (off_t)writer.offset) ==
                  (ssize_t)sources.size &&
              pwrite(NEW_IMAGE_FD, header, sizeof *header, 0) == sizeof *header,
          "its memory cannot be written out");
    _exit(0);
}

static void on_signal(int number)
{
    arenas.is_closed = true;
    for (int each = 1; each < NSIG; each++)
        sigaction(each, NULL, &kept.actions[each]);
    check(prctl(PR_GET_TID_ADDRESS, &kept.thread_id) == 0,
          "the kernel lacks CONFIG_CHECKPOINT_RESTORE");
    prctl(PR_GET_NAME, kept.name);
    syscall(SYS_get_robust_list, 0, &kept.robust_list, &kept.robust_list_size);
    if (sigsetjmp(kept.handler, 0) == 0)
        write_image();
}

__attribute__((constructor)) static void await_the_signal(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sources.paths = map_workbench(IMAGE_MAX_SOURCES_BYTES);
    arenas.start = arenas.end =
        (char *)(((uint64_t)&arenas - (1ULL << 40)) / ARENA_ALIGNMENT * ARENA_ALIGNMENT);
    if (PyObject_SetArenaAllocator)
        PyObject_SetArenaAllocator(&(struct arena_allocator){NULL, allocate_arena, free_arena});
}
