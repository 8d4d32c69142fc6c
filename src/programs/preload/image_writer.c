/* Writes the memory of this process to NEW_IMAGE_FD, as /proc/self/smaps lists it. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "programs/preload/freezer.h"

enum { LARGE_MAPPING = 4 << 20 };

struct writer {
    struct image_header *header;
    uint64_t offset;
};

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
    return strchr(line, '/') || strstr(line, " [heap]") || is_in_an_arena(mapping.start);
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
            sources_note(strchr(line, '/'));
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

void write_image(void (*revive)(void))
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
    header->sources = sources_write(writer.offset);
    check(pwrite(NEW_IMAGE_FD, header, sizeof *header, 0) == sizeof *header,
          "its memory cannot be written out");
}
