/* Resumes an image: it empties its own address space, and fills it with the template's. It has
 * no libc, since one would hold state in memory that is about to go, and it lies below any address
 * that the template used. For x86-64. */
#include <asm/prctl.h>
#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "protocol/frozen.h"

#define TOP_OF_MEMORY 0x7ffffffff000

enum { OWN_END = 0x400000, VDSO_PARKING = 0x380000, STRINGS_BYTES = 2 << 20 };

static struct image_header header;
static uint64_t files[IMAGE_MAX_FILES];
static char strings[STRINGS_BYTES];
__attribute__((used, aligned(16))) static char own_stack[16384];

static long call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                 uint64_t f)
{
    register uint64_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static void check(bool holds)
{
    static const char complaint[] = "hutch: cannot resume the preloaded interpreter\n";
    if (holds)
        return;
    call(SYS_write, 2, (uint64_t)complaint, sizeof complaint - 1, 0, 0, 0);
    call(SYS_exit_group, 126, 0, 0, 0, 0, 0);
}

static void read_image(uint64_t into, uint64_t size, uint64_t offset)
{
    check(call(SYS_pread64, IMAGE_FD, into, size, offset, 0, 0) == (long)size);
}

/* Copies each string up to the NULL to `*end`, and returns what follows that. */
static char **keep_strings(char **list, char **end)
{
    for (; *list; list++) {
        const char *from = *list;
        do {
            check(*end < strings + STRINGS_BYTES);
            *(*end)++ = *from;
        } while (*from++);
    }
    return list + 1;
}

static uint64_t find_vdso(const Elf64_auxv_t *entry)
{
    while (entry->a_type != AT_NULL && entry->a_type != AT_SYSINFO_EHDR)
        entry++;
    return entry->a_un.a_val;
}

/* libc has kept pointers into the vDSO, so the kernel's own mappings move to where they were. */
static void move_vdso(uint64_t from, uint64_t to)
{
    for (const struct region *part = header.kernel; part < header.kernel + header.kernel_count;
         part++) {
        uint64_t distance = part->start - header.vdso;
        check(call(SYS_mremap, from + distance, part->size, part->size,
                   MREMAP_MAYMOVE | MREMAP_FIXED, to + distance, 0) == (long)(to + distance));
    }
}

static void restore(const struct region *region)
{
    enum { MADVISE_WIPE_ON_FORK = 18, MADVISE_POPULATE_WRITE = 23 };
    if (region->kind == REGION_READ) {
        call(SYS_madvise, region->start, region->size, MADVISE_POPULATE_WRITE, 0, 0, 0);
        read_image(region->start, region->size, region->offset);
        return;
    }
    uint64_t flags =
        MAP_PRIVATE | MAP_FIXED_NOREPLACE | MAP_NORESERVE |
        (region->kind == REGION_MAPPED || region->kind == REGION_FILE ? 0 : MAP_ANONYMOUS) |
        (region->kind == REGION_STACK ? MAP_GROWSDOWN : 0);
    check(call(SYS_mmap, region->start, region->size, region->protection, flags,
               region->kind == REGION_FILE ? files[region->file] : IMAGE_FD,
               region->offset) == (long)region->start);
    if (region->kind == REGION_WIPED)
        check(call(SYS_madvise, region->start, region->size, MADVISE_WIPE_ON_FORK, 0, 0, 0) == 0);
}

static bool open_the_files(void)
{
    for (uint32_t i = 0; i < header.file_count; i++) {
        const struct image_file *file = &header.files[i];
        struct stat status = {0};
        files[i] = (uint64_t)call(SYS_openat, (uint64_t)AT_FDCWD, (uint64_t)file->path,
                                  O_RDONLY | O_CLOEXEC, 0, 0, 0);
        if (call(SYS_fstat, files[i], (uint64_t)&status, 0, 0, 0, 0) != 0 ||
            status.st_size != file->size || status.st_ctim.tv_sec != file->changed_seconds ||
            status.st_ctim.tv_nsec != file->changed_nanoseconds)
            return false;
    }
    return true;
}

static void start_afresh(char **arguments, char **variables)
{
    call(SYS_close, IMAGE_FD, 0, 0, 0, 0, 0);
    check(call(SYS_execve, (uint64_t)header.program, (uint64_t)arguments, (uint64_t)variables, 0, 0,
               0) == 0);
}

/* The kernel learns where the heap is, and shows this command's own arguments and variables. */
__attribute__((used)) static void resume(char **start)
{
    read_image((uint64_t)&header, offsetof(struct image_header, regions), 0);
    read_image((uint64_t)header.regions, header.region_count * sizeof(struct region),
               offsetof(struct image_header, regions));
    char *end = strings;
    char **variables = keep_strings(start + 1, &end);
    uint64_t between = (uint64_t)end;
    if (!open_the_files())
        start_afresh(start + 1, variables);
    uint64_t vdso = find_vdso((const Elf64_auxv_t *)keep_strings(variables, &end));

    move_vdso(vdso, VDSO_PARKING);
    check(call(SYS_munmap, OWN_END, TOP_OF_MEMORY - OWN_END, 0, 0, 0, 0) == 0);
    move_vdso(VDSO_PARKING, header.vdso);
    for (uint32_t i = 0; i < header.region_count; i++)
        restore(&header.regions[i]);

    struct prctl_mm_map layout = {
        .start_code = (uint64_t)call,
        .end_code = OWN_END,
        .start_data = (uint64_t)strings,
        .end_data = (uint64_t)end,
        .start_brk = header.heap_start,
        .brk = header.heap_end,
        .start_stack = header.stack_pointer,
        .arg_start = (uint64_t)strings,
        .arg_end = between,
        .env_start = between,
        .env_end = (uint64_t)end,
        .exe_fd = UINT32_MAX,
    };
    check(call(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, (uint64_t)&layout, sizeof layout, 0, 0) == 0);
    check(call(SYS_arch_prctl, ARCH_SET_FS, header.thread_pointer, 0, 0, 0, 0) == 0);
    call(SYS_close_range, IMAGE_FD, UINT32_MAX, 0, 0, 0, 0);
    header.revive();
}

__asm__(".globl _start\n"
        "_start: mov %rsp, %rdi\n"
        "        mov $own_stack + 16384, %rsp\n"
        "        call resume\n");
