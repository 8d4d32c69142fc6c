#include "episode/limits/footprint.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "episode/limits/numbers.h"

enum { KIB = 1024, BLOCK_BYTES = 512, STATUS_BYTES = 8192 };

struct memfd {
    ino_t inode;
    int64_t bytes;
};

/* One look at a cell. */
struct survey {
    const struct footprint_source *source;
    struct arena *arena;
    struct LIST(struct memfd) memfds; /* those that are open, in order of inode */
    int descriptors;                  /* the fd folder that is being listed */
};

static int64_t store_bytes(int store)
{
    struct statfs status;
    return fstatfs(store, &status) == 0
               ? (int64_t)(status.f_blocks - status.f_bfree) * status.f_bsize
               : 0;
}

bool footprint_source_open(struct limited_cell cell, struct footprint_source *source,
                           struct error *error)
{
    struct stat status;
    SCOPED_FD sample = memfd_create("sample", MFD_CLOEXEC);
    if (sample < 0 || fstat(sample, &status) != 0)
        return fail_errno(error, "cannot make a memfd");
    *source = (struct footprint_source){cell, status.st_dev, store_bytes(cell.store)};
    return true;
}

/* A process whose first thread has exited shows no memory and no descriptors under its own pid. */
static bool take_live_thread(void *context, const char *name)
{
    int *tid = context;
    int other = (int)strtol(name, NULL, 10);
    if (other == *tid)
        return true;
    *tid = other;
    return false;
}

static struct process_path path_to(const struct survey *survey, const struct process *process,
                                   const char *file)
{
    int tid = process->pid;
    if (process->resident_bytes == 0 && process->threads > 1) {
        SCOPED_FD threads = openat(survey->source->cell.proc, process_path(tid, "task").text,
                                   O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        fd_each_name(threads, take_live_thread, &tid);
    }
    return process_path(tid, file);
}

static int open_file(const struct survey *survey, const struct process *process, const char *file)
{
    return openat(survey->source->cell.proc, path_to(survey, process, file).text,
                  O_RDONLY | O_CLOEXEC);
}

/* The link is read first: to stat any other file could wait on its file system. */
static bool note_memfd(void *context, const char *name)
{
    struct survey *survey = context;
    char target[sizeof "/memfd:"] = "";
    struct stat status;
    if (readlinkat(survey->descriptors, name, target, sizeof target - 1) > 0 &&
        text_equal(target, "/memfd:") && fstatat(survey->descriptors, name, &status, 0) == 0 &&
        status.st_dev == survey->source->shmem_device)
        list_push(survey->arena, &survey->memfds,
                  (struct memfd){status.st_ino, status.st_blocks * BLOCK_BYTES});
    return true;
}

static int by_inode(const void *a, const void *b)
{
    ino_t first = ((const struct memfd *)a)->inode, second = ((const struct memfd *)b)->inode;
    return (first > second) - (first < second);
}

static int64_t memfd_bytes(struct survey *survey, const struct census *census)
{
    list_each (process, census) {
        SCOPED_FD descriptors = process->pid == INIT_PID ? -1 : open_file(survey, process, "fd");
        survey->descriptors = descriptors;
        if (descriptors >= 0)
            fd_each_name(descriptors, note_memfd, survey);
    }
    if (!survey->memfds.count)
        return 0;
    qsort(survey->memfds.items, survey->memfds.count, sizeof(struct memfd), by_inode);
    int64_t bytes = 0;
    list_each (memfd, &survey->memfds) {
        if (memfd == survey->memfds.items || memfd->inode != memfd[-1].inode)
            bytes += memfd->bytes;
    }
    return bytes;
}

/* A line ends with the segment's resident bytes and its swapped bytes. */
static int64_t segment_bytes(const struct survey *survey)
{
    enum { LIST_MAX_BYTES = 16 << 20, RSS = 14, SWAP = 15 };
    struct bytes list;
    int64_t bytes = 0;
    if (lseek(survey->source->cell.segments, 0, SEEK_SET) != 0 ||
        !file_read_fd(survey->arena, survey->source->cell.segments, LIST_MAX_BYTES, &list,
                      &(struct error){0}))
        return 0;
    struct strings lines = text_split(survey->arena, list.data, "\n");
    list_each (line, &lines) {
        struct strings fields = text_split(survey->arena, *line, " ");
        if (fields.count > SWAP)
            bytes += strtoll(fields.items[RSS], NULL, 10) + strtoll(fields.items[SWAP], NULL, 10);
    }
    return bytes;
}

/* What is held as files, whether or not any process maps it. */
static int64_t file_bytes(struct survey *survey, const struct census *census)
{
    int64_t written = store_bytes(survey->source->cell.store) - survey->source->copied_bytes;
    return memfd_bytes(survey, census) + segment_bytes(survey) + larger(written, 0);
}

static void read_file(const struct survey *survey, const struct process *process, const char *file,
                      char text[STATUS_BYTES])
{
    fd_read_text(survey->source->cell.proc, path_to(survey, process, file).text, text,
                 STATUS_BYTES);
}

static int64_t bytes_at(const char *text, const char *key)
{
    return number_after(text, key, 0) * KIB;
}

struct footprint_bounds footprint_estimate(const struct footprint_source *source,
                                           const struct census *census)
{
    SCOPED_ARENA(scratch);
    struct survey survey = {source, scratch};
    int64_t largest = 0, sum = 0;
    list_each (process, census) {
        char status[STATUS_BYTES] = "";
        if (process->pid != INIT_PID)
            read_file(&survey, process, "status", status);
        int64_t own =
            bytes_at(status, "RssAnon:") + bytes_at(status, "VmSwap:") + bytes_at(status, "VmPTE:");
        largest = larger(largest, own);
        sum += own + bytes_at(status, "RssShmem:");
    }
    int64_t files = file_bytes(&survey, census);
    return (struct footprint_bounds){files + largest, files + sum};
}

/* A mapping's first line is ADDRESSES MODE OFFSET MAJOR:MINOR INODE NAME; the lines about it each
 * start with a capital. */
static bool maps_uncounted_shmem(const struct survey *survey, const char *line)
{
    for (int skipped = 0; skipped < 3 && line; skipped++)
        line = strchr(line + 1, ' ');
    if (!line)
        return false;
    char *end;
    unsigned long major = strtoul(line, &end, 16), minor = strtoul(end + (*end == ':'), &end, 16);
    struct memfd mapped = {.inode = strtoull(end, &end, 10)};
    bool is_segment = text_after(end + strspn(end, " "), "/SYSV");
    return makedev(major, minor) == survey->source->shmem_device && !is_segment &&
           !(survey->memfds.count &&
             bsearch(&mapped, survey->memfds.items, survey->memfds.count, sizeof mapped, by_inode));
}

/* This process's share of the shared memory that file_bytes() cannot see. */
static int64_t mapped_shmem_bytes(const struct survey *survey, const struct process *process)
{
    SCOPED_FD fd = open_file(survey, process, "smaps");
    FILE *mappings = fd < 0 ? NULL : fdopen(fd, "r");
    if (!mappings)
        return 0;
    fd_take(&fd);
    char *line = NULL;
    size_t capacity = 0;
    int64_t bytes = 0;
    for (bool counts = false; getline(&line, &capacity, mappings) > 0;) {
        if (*line < 'A' || *line > 'Z')
            counts = maps_uncounted_shmem(survey, line);
        else if (counts)
            bytes += bytes_at(line, "Pss:");
    }
    free(line);
    fclose(mappings);
    return bytes;
}

/* Between vfork and exec a child shows all of its parent's memory as its own. A young child that
 * has hardly touched a page holds nothing that is not inherited, so it can wait for a later look.
 */
static bool may_be_borrowing(const struct process *process)
{
    enum { FEW_FAULTS = 128, YOUNG_US = 1000000 };
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return process->forked_without_exec && process->minor_faults < FEW_FAULTS &&
           now.tv_sec * 1000000 + now.tv_nsec / 1000 - process->started_us < YOUNG_US;
}

static int64_t share_bytes(const struct survey *survey, const struct process *process)
{
    char shares[STATUS_BYTES], status[STATUS_BYTES];
    read_file(survey, process, "smaps_rollup", shares);
    read_file(survey, process, "status", status);
    /* Where the shares are not to be had, it all counts. */
    if (!*shares)
        return bytes_at(status, "RssAnon:") + bytes_at(status, "RssShmem:") +
               bytes_at(status, "VmSwap:") + bytes_at(status, "VmPTE:");
    return bytes_at(shares, "Pss_Anon:") + bytes_at(shares, "SwapPss:") +
           bytes_at(status, "VmPTE:") +
           (bytes_at(shares, "Pss_Shmem:") ? mapped_shmem_bytes(survey, process) : 0);
}

int64_t footprint_measure(const struct footprint_source *source, const struct census *census)
{
    SCOPED_ARENA(scratch);
    struct survey survey = {source, scratch};
    int64_t bytes = file_bytes(&survey, census);
    list_each (process, census) {
        if (process->pid != INIT_PID && !may_be_borrowing(process))
            bytes += share_bytes(&survey, process);
    }
    return bytes;
}
