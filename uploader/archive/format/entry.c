#include "archive/format/entry.h"

#include <string.h>

#include "archive/format/hash.h"

void extent_add(struct bytes *extents, struct extent extent)
{
    bytes_add_number(extents, extent.offset);
    bytes_add_number(extents, extent.length);
}

void xattr_add(struct bytes *xattrs, struct xattr xattr)
{
    bytes_add_text(xattrs, xattr.name);
    bytes_add_blob(xattrs, xattr.value);
}

bool extent_next(struct slice *extents, struct extent *extent)
{
    if (extents->size == 0)
        return false;
    extent->offset = slice_take_number(extents, INT64_MAX);
    extent->length = slice_take_number(extents, INT64_MAX);
    return !extents->failed;
}

bool xattr_next(struct slice *xattrs, struct xattr *xattr)
{
    if (xattrs->size == 0)
        return false;
    xattr->name = slice_take_text(xattrs);
    xattr->value = slice_take_blob(xattrs);
    return !xattrs->failed;
}

uint64_t entry_data_size(const struct entry *entry)
{
    uint64_t size = 0;
    struct extent extent;
    for (struct slice rest = entry->extents; extent_next(&rest, &extent);)
        size += extent.length;
    return size;
}

size_t entry_copy_size(const struct entry *entry)
{
    return strlen(entry->path) + 1 + strlen(entry->target) + 1 + entry->extents.size +
           entry->xattrs.size;
}

static const void *keep(const void *data, size_t size, uint8_t **storage)
{
    uint8_t *kept = *storage;
    if (size > 0)
        memcpy(kept, data, size);
    *storage += size;
    return kept;
}

struct entry entry_copy(const struct entry *entry, uint8_t *storage)
{
    struct entry copy = *entry;
    copy.path = keep(entry->path, strlen(entry->path) + 1, &storage);
    copy.target = keep(entry->target, strlen(entry->target) + 1, &storage);
    copy.extents.data = keep(entry->extents.data, entry->extents.size, &storage);
    copy.xattrs.data = keep(entry->xattrs.data, entry->xattrs.size, &storage);
    return copy;
}

/* No name in it is empty, "." or "..". */
static bool path_stays_beneath(const char *path)
{
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        path += length;
        if (*path == '\0')
            return true;
    }
}

static bool extents_are_valid(const struct entry *entry)
{
    struct slice rest = entry->extents;
    struct extent extent;
    uint64_t end = 0;
    while (extent_next(&rest, &extent)) {
        if (extent.offset < end || extent.offset % PAGE_BYTES || extent.length == 0)
            return false;
        end = extent.offset + extent.length;
        if (end > entry->size || (end % PAGE_BYTES && end != entry->size))
            return false;
    }
    return !rest.failed && (end == 0 || entry_is_file(entry));
}

static bool xattrs_are_valid(struct slice rest)
{
    struct xattr xattr;
    while (xattr_next(&rest, &xattr)) {
        if (*xattr.name == '\0')
            return false;
    }
    return !rest.failed;
}

static bool type_is_known(uint32_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || S_ISCHR(mode) ||
           S_ISBLK(mode) || S_ISSOCK(mode);
}

bool entry_is_valid(const struct entry *entry)
{
    bool is_top = *entry->path == '\0' && S_ISDIR(entry->mode);
    if (!is_top && !path_stays_beneath(entry->path))
        return false;
    if (entry->hard_link && (S_ISDIR(entry->mode) || !path_stays_beneath(entry->target)))
        return false;
    return type_is_known(entry->mode) && extents_are_valid(entry) &&
           xattrs_are_valid(entry->xattrs);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_within(const char *path, const char *top)
{
    size_t length = strlen(top);
    return length == 0 ||
           (strncmp(path, top, length) == 0 && (path[length] == '\0' || path[length] == '/'));
}

static int rank_in_path(char byte)
{
    return byte == '\0' ? 0 : byte == '/' ? 1 : (unsigned char)byte + 1;
}

int path_order(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return rank_in_path(*a) - rank_in_path(*b);
}
