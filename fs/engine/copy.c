/* Beyond the end of a file that has just been cut, a mapping shows zeros that the file never held.
 * So a copy stands only if the size is the same after it. If the file may have been cut and grown
 * back meanwhile, each page that a cut could have left is looked at again. */
#include "engine/copy.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "base/fdpath.h"
#include "base/settled.h"
#include "engine/internal.h"
#include "engine/residency.h"
#include "engine/way.h"

/* Reading fewer clean bytes than this again is cheaper than splitting a read around them. */
#define RUN_MIN (64 * KIB)

/* A change this long after the last one moves a change time that has fractions of a second. */
#define STAMP_GRAIN (50 * MILLISECOND)

#define BEYOND_ANY_END (INT64_C(1) << 62)

enum {
    AGREEING_READS = 3,
    PAGE = 4096,
};

struct copy {
    const struct transfer *transfer;
    int fd;
    size_t page;
    uint64_t base; /* where the mapping begins in the file */
    uint64_t end;  /* of the transfer, or of the file */
    char *view;
    unsigned char *cached; /* for each page of the mapping */
    int buffered;          /* the file without O_DIRECT, once that is needed */
};

/* The parts of a transfer that are not cached. The last holder ends the transfer. */
struct gaps {
    struct transfer *whole;
    atomic_size_t holders; /* each gap, and the thread that starts them */
    size_t count;
    struct transfer items[];
};

bool copy_is_possible(const struct engine_file *file)
{
    long type = file->device->fs_type;
    return file->way <= WAY_DIRECT_IF_PLAIN && file->alignment == PAGE &&
           (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC);
}

bool copy_is_wanted(const struct transfer *transfer)
{
    const struct engine_file *file = transfer->file;
    struct residency residency;
    return file->engine->settings.cached == CACHED_COPY && !transfer->is_gap &&
           !transfer->has_failed && copy_is_possible(file) &&
           residency_of_range(file->fd, transfer->offset, transfer->length, &residency) == 0 &&
           residency.cached > 0;
}

static char *place_of(const struct copy *copy, uint64_t offset)
{
    return (char *)copy->transfer->buffer + (offset - copy->transfer->offset);
}

static bool is_cached(const struct copy *copy, uint64_t offset)
{
    return copy->cached[(offset - copy->base) / copy->page] & 1;
}

/* Where the pages from `offset` on stop being all cached, or all not. */
static uint64_t run_end(const struct copy *copy, uint64_t offset)
{
    uint64_t end = round_down(offset, copy->page);
    while (end < copy->end && is_cached(copy, end) == is_cached(copy, offset))
        end += copy->page;
    return min_u64(end, copy->end);
}

static bool is_clean(const struct copy *copy, uint64_t start, uint64_t end)
{
    struct residency residency;
    return residency_of_range(copy->fd, start, end - start, &residency) == 0 &&
           !residency.unwritten;
}

static void forget_short_runs(struct copy *copy)
{
    for (uint64_t at = copy->transfer->offset, end; at < copy->end; at = end) {
        end = run_end(copy, at);
        bool splits_a_gap = at > copy->transfer->offset && end < copy->end;
        if (is_cached(copy, at) && splits_a_gap && end - at < RUN_MIN && is_clean(copy, at, end))
            memset(copy->cached + (at - copy->base) / copy->page, 0, (end - at) / copy->page);
    }
}

/* The kernel does the copying, so a page that is gone gives an error and not SIGBUS. */
static bool take(const struct copy *copy, uint64_t offset, size_t length, void *into)
{
    struct iovec from = {copy->view + (offset - copy->base), length};
    struct iovec to = {into, length};
    return process_vm_writev(getpid(), &from, 1, &to, 1, 0) == (ssize_t)length;
}

/* Returns the bytes copied, or -EAGAIN. */
static ssize_t take_runs(const struct copy *copy)
{
    ssize_t copied = 0;
    for (uint64_t at = copy->transfer->offset, end; at < copy->end; at = end) {
        end = run_end(copy, at);
        if (!is_cached(copy, at))
            continue;
        if (!take(copy, at, end - at, place_of(copy, at)))
            return -EAGAIN;
        copied += (ssize_t)(end - at);
    }
    return copied;
}

/* XFS zeroes the tail before the size or the change time shows a cut. A direct read beyond the end
 * reads nothing, but waits for a cut that is under way. */
static bool stat_after_cuts(const struct copy *copy, struct stat *now)
{
    if (copy->transfer->file->device->fs_type == XFS_SUPER_MAGIC &&
        pread(copy->fd, copy->transfer->buffer, PAGE, BEYOND_ANY_END) != 0)
        return false;
    return fstat(copy->fd, now) == 0;
}

static int64_t change_time(const struct stat *attributes)
{
    return clock_join(attributes->st_ctim.tv_sec, attributes->st_ctim.tv_nsec);
}

static bool stood_still(const struct stat *before, const struct stat *after, int64_t began)
{
    int64_t changed = change_time(before);
    return changed == change_time(after) &&
           (before->st_ctim.tv_nsec ? changed <= began - STAMP_GRAIN : is_settled(changed, began));
}

/* Any zero may be a cut's: the writer can overtake a copy while it fills the page again. */
static bool may_be_cut(const char *bytes, size_t length)
{
    return memchr(bytes, 0, length);
}

/* Growing back dirties a page, so one that is inside the file and then still clean was not cut. */
static bool confirm_clean(const struct copy *copy, uint64_t offset, size_t length)
{
    char again[PAGE];
    struct stat now;
    return is_clean(copy, offset, offset + length) && take(copy, offset, length, again) &&
           memcmp(again, place_of(copy, offset), length) == 0 && stat_after_cuts(copy, &now) &&
           (uint64_t)now.st_size >= offset + length && is_clean(copy, offset, offset + length);
}

/* A plain read knows the size, but on ext4 and btrfs a cut can come between its look at the size
 * and its copy. So zeros stand only if several reads in a row find the same page. This is not for
 * every page, because it promotes them and can start the kernel's read-ahead. */
static bool confirm_dirty(struct copy *copy, uint64_t offset, size_t length)
{
    char again[PAGE];
    char *bytes = place_of(copy, offset);
    if (copy->buffered < 0) {
        int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | (fcntl(copy->fd, F_GETFL) & O_NOATIME);
        copy->buffered = open(fd_path(copy->fd).text, flags);
        posix_fadvise(copy->buffered, 0, 0, POSIX_FADV_RANDOM);
    }
    for (int reads = 0, agreeing = 0; reads < 3 * AGREEING_READS; reads++) {
        if (pread(copy->buffered, again, length, (off_t)offset) != (ssize_t)length)
            return false;
        agreeing = memcmp(again, bytes, length) == 0 ? agreeing + 1 : 1;
        memcpy(bytes, again, length);
        if (agreeing == AGREEING_READS || !may_be_cut(bytes, length))
            return true;
    }
    return false;
}

static bool confirm_pages(struct copy *copy)
{
    for (uint64_t at = copy->transfer->offset; at < copy->end; at += PAGE) {
        size_t length = min_u64(PAGE, copy->end - at);
        if (is_cached(copy, at) && may_be_cut(place_of(copy, at), length) &&
            !confirm_clean(copy, at, length) && !confirm_dirty(copy, at, length))
            return false;
    }
    return true;
}

/* Returns the bytes copied, or -EAGAIN. */
static ssize_t take_cached(struct copy *copy, const struct stat *before, int64_t began)
{
    struct stat after;
    forget_short_runs(copy);
    ssize_t copied = take_runs(copy);
    if (copied < 0 || !stat_after_cuts(copy, &after) || after.st_size < before->st_size)
        return -EAGAIN;
    return stood_still(before, &after, began) || confirm_pages(copy) ? copied : -EAGAIN;
}

static void let_go(struct gaps *gaps)
{
    if (atomic_fetch_sub(&gaps->holders, 1) > 1)
        return;
    struct transfer *whole = gaps->whole;
    for (size_t i = 0; i < gaps->count; i++)
        transfer_merge(whole, &gaps->items[i]);
    free(gaps);
    transfer_end(whole);
}

static void gap_done(struct transfer *gap)
{
    let_go(gap->context);
}

/* Lists the gaps in `gaps`, unless that is NULL. Returns how many there are. */
static size_t find_gaps(const struct copy *copy, struct gaps *gaps)
{
    size_t count = 0;
    for (uint64_t at = copy->transfer->offset, end; at < copy->end; at = end) {
        end = run_end(copy, at);
        if (!is_cached(copy, at) && gaps) {
            struct transfer *gap = &gaps->items[count];
            *gap = transfer_part(copy->transfer, at, end);
            gap->done = gap_done;
            gap->context = gaps;
            gap->is_gap = true;
        }
        count += !is_cached(copy, at);
    }
    return count;
}

/* On the ring, not here: a blocking direct read holds the inode's lock against writers. */
static bool start_gaps(const struct copy *copy, struct transfer *whole, size_t copied)
{
    size_t count = find_gaps(copy, NULL);
    struct gaps *gaps = malloc(sizeof(*gaps) + count * sizeof(*gaps->items));
    if (!gaps)
        return false;
    *gaps = (struct gaps){whole, count + 1, count};
    find_gaps(copy, gaps);
    file_count(whole->file, COUNT_COPIED, copied);
    whole->result = (ssize_t)(copy->end - whole->offset);
    for (size_t i = 0; i < count; i++)
        transfer_dispatch(&gaps->items[i]);
    let_go(gaps);
    return true;
}

bool copy_start(struct transfer *transfer)
{
    struct copy copy = {transfer, transfer->file->fd, sysconf(_SC_PAGESIZE), .buffered = -1};
    struct stat before;
    int64_t began = clock_wall();
    if (!copy_is_wanted(transfer) || fstat(copy.fd, &before) ||
        (uint64_t)before.st_size <= transfer->offset ||
        (before.st_uid != geteuid() && !residency_is_visible(copy.fd)))
        return false;
    copy.base = round_down(transfer->offset, copy.page);
    copy.end = min_u64(transfer->offset + transfer->length, before.st_size);
    size_t length = round_up(copy.end - copy.base, copy.page);
    AUTO_FREE unsigned char *cached = copy.cached = malloc(length / copy.page);
    copy.view = mmap(NULL, length, PROT_READ, MAP_SHARED, copy.fd, (off_t)copy.base);
    if (copy.view == MAP_FAILED)
        return false;
    ssize_t copied = -EAGAIN;
    bool has_passing_pages = transfer->file->way == WAY_DIRECT_IF_PLAIN;
    if (has_passing_pages)
        pthread_mutex_lock(way_drop_lock(transfer->file));
    if (cached && !madvise(copy.view, length, MADV_RANDOM) && !mincore(copy.view, length, cached))
        copied = take_cached(&copy, &before, began);
    munmap(copy.view, length);
    if (has_passing_pages)
        pthread_mutex_unlock(way_drop_lock(transfer->file));
    close_fd(&copy.buffered);
    return copied >= 0 && start_gaps(&copy, transfer, copied);
}
