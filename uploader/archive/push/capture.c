#include "archive/push/capture.h"

#include <errno.h>
#include <string.h>

#include "archive/format/record.h"
#include "archive/push/extent_map.h"
#include "source/metadata.h"

/* A file this small, with blocks for all its bytes, is not worth asking for holes. */
#define SMALL_FILE (64 * KIB)

/* A multiple of every alignment that direct I/O asks for: none exceeds the largest block size. */
#define LARGEST_ALIGNMENT (64 * KIB)

static struct timespec time_of(struct statx_timestamp stamp)
{
    return (struct timespec){.tv_sec = stamp.tv_sec, .tv_nsec = stamp.tv_nsec};
}

struct entry entry_from_stat(const char *path, const struct statx *attributes)
{
    return (struct entry){.path = path,
                          .target = "",
                          .mode = attributes->stx_mode,
                          .uid = attributes->stx_uid,
                          .gid = attributes->stx_gid,
                          .device_major = attributes->stx_rdev_major,
                          .device_minor = attributes->stx_rdev_minor,
                          .mtime = time_of(attributes->stx_mtime),
                          .atime = time_of(attributes->stx_atime),
                          .size = S_ISREG(attributes->stx_mode) ? attributes->stx_size : 0};
}

static int capture_xattrs(struct capture *capture, int fd)
{
    char *names = capture->xattr_names;
    /* Most files have none, and the kernel clears a buffer as large as the one that it is offered.
     */
    ssize_t size = source_list_xattrs(fd, NULL, 0);
    if (size > 0)
        size = source_list_xattrs(fd, names, sizeof(capture->xattr_names));
    if (size < 0)
        return size == -ENOTSUP ? 0 : (int)size;
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        ssize_t length =
            source_get_xattr(fd, name, capture->xattr_value, sizeof(capture->xattr_value));
        if (length == -ENODATA)
            continue;
        if (length < 0)
            return (int)length;
        xattr_add(&capture->xattrs, (struct xattr){name, slice_of(capture->xattr_value, length)});
        if (capture->xattrs.size > RECORD_MAX_SIZE / 2)
            return -E2BIG;
    }
    return 0;
}

static int find_data(int fd, struct extent_map *map, bool *sparse)
{
    for (uint64_t offset = 0, start, end; offset < map->file_size; offset = end) {
        int error = source_next_data(fd, offset, &start, &end);
        *sparse |= error == -ENXIO || (!error && start > offset);
        if (error)
            return error == -ENXIO ? 0 : error;
        end = max_u64(end, start + 1);
        extent_map_add(map, start, end);
    }
    return 0;
}

static int capture_extents(struct capture *capture, int fd, const struct statx *attributes,
                           struct entry *entry)
{
    struct extent_map map = {.file_size = entry->size, .step = PAGE_BYTES};
    while (map.step < min_u64(attributes->stx_blksize, LARGEST_ALIGNMENT))
        map.step *= 2;
    int error = 0;
    if (entry->size <= SMALL_FILE && attributes->stx_blocks * S_BLKSIZE >= entry->size)
        extent_map_add(&map, 0, entry->size);
    else
        error = find_data(fd, &map, &entry->sparse);
    extent_map_end(&map, &capture->extents);
    return error;
}

int capture_entry(struct capture *capture, int fd, const struct statx *attributes,
                  struct entry *entry)
{
    capture->extents.size = capture->xattrs.size = 0;
    int error = capture_xattrs(capture, fd);
    if (!error && S_ISREG(entry->mode))
        error = capture_extents(capture, fd, attributes, entry);
    if (!error && S_ISLNK(entry->mode)) {
        ssize_t length = source_read_link(fd, capture->target, sizeof(capture->target));
        error = length < 0 ? (int)length : 0;
        entry->target = capture->target;
    }
    entry->extents = bytes_slice(&capture->extents);
    entry->xattrs = bytes_slice(&capture->xattrs);
    return capture->extents.failed || capture->xattrs.failed ? -ENOMEM : error;
}

int capture_fill_holes(struct capture *capture, struct entry *entry)
{
    capture->extents.size = 0;
    if (entry->size > 0)
        extent_add(&capture->extents, (struct extent){0, entry->size});
    entry->extents = bytes_slice(&capture->extents);
    return capture->extents.failed ? -ENOMEM : 0;
}

void capture_free(struct capture *capture)
{
    bytes_free(&capture->extents);
    bytes_free(&capture->xattrs);
}
