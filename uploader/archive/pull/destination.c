#include "archive/pull/destination.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "source/listing.h"
#include "source/source.h"

enum {
    DOT_ENTRIES = 2
};

struct mount_met {
    dev_t device;
    int fd;
};

static const struct mount_met *mounts_of(const struct destination *destination, size_t *count)
{
    *count = destination->mounts.size / sizeof(struct mount_met);
    return (const struct mount_met *)destination->mounts.data;
}

static int meet_mount(struct destination *destination, int located, dev_t device)
{
    size_t count;
    const struct mount_met *mounts = mounts_of(destination, &count);
    for (size_t at = 0; at < count; at++) {
        if (mounts[at].device == device)
            return 0;
    }
    AUTO_CLOSE int fd = openat(located, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct mount_met *met = bytes_extend(&destination->mounts, sizeof(*met));
    if (!met)
        return -ENOMEM;
    *met = (struct mount_met){device, take_fd(&fd)};
    return 0;
}

int destination_sync(const struct destination *destination, struct failure *why)
{
    size_t count;
    const struct mount_met *mounts = mounts_of(destination, &count);
    int failed = syncfs(destination->root);
    for (size_t at = 0; !failed && at < count; at++)
        failed = syncfs(mounts[at].fd);
    return failed ? destination_failure(destination, -errno, "sync", "", why) : 0;
}

/* A new file system holds lost+found, and is empty all the same. */
static int check_is_empty(const struct destination *destination, struct failure *why)
{
    struct listing listing = {0};
    int error = listing_read(destination->root, DOT_ENTRIES + 1, &listing);
    if (error && error != -E2BIG)
        return destination_failure(destination, error, "list", "", why);
    bool is_empty = !error;
    for (size_t at = 0; at < listing.count; at++)
        is_empty &= listing_is_dot(&listing.entries[at]) ||
                    text_equal(listing.entries[at].name, "lost+found");
    listing_free(&listing);
    if (!is_empty)
        return failure_set(why, -ENOTEMPTY,
                           "%s is not empty; choose a new directory, or give --overwrite",
                           destination->path);
    return 0;
}

int destination_open(struct destination *destination, const char *path, bool may_hold_files,
                     bool overwrite, struct failure *why)
{
    *destination = (struct destination){.root = -1, .overwrite = overwrite};
    snprintf(destination->path, sizeof(destination->path), "%s", path);
    destination->was_made = mkdir(path, S_IRWXU) == 0;
    if (destination->was_made || errno == EEXIST)
        destination->root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (destination->root < 0)
        return failure_set(why, -errno, "cannot use %s as the destination: %m", path);
    destination->may_inherit_acls =
        overwrite || fgetxattr(destination->root, XATTR_DEFAULT_ACL, NULL, 0) > 0;
    return may_hold_files ? 0 : check_is_empty(destination, why);
}

void destination_close(struct destination *destination, bool failed)
{
    size_t count;
    const struct mount_met *mounts = mounts_of(destination, &count);
    for (size_t at = 0; at < count; at++)
        close(mounts[at].fd);
    bytes_free(&destination->mounts);
    close_fd(&destination->root);
    if (failed && destination->was_made)
        rmdir(destination->path);
}

int destination_check_space(const struct destination *destination, uint64_t bytes, uint64_t files,
                            struct failure *why)
{
    struct statvfs space;
    if (fstatvfs(destination->root, &space) != 0)
        return destination_failure(destination, -errno, "examine", "", why);
    uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
    if (space.f_blocks > 0 && bytes > free_bytes)
        return failure_set(why, -ENOSPC,
                           "the restore needs %s, but %s has %s free; make room, or give "
                           "--no-space-check if its file system compresses",
                           format_size(bytes).text, destination->path,
                           format_size(free_bytes).text);
    if (space.f_files > 0 && files > space.f_favail)
        return failure_set(why, -ENOSPC,
                           "the restore needs %" PRIu64 " inodes, but %s has %ju free; make room",
                           files, destination->path, (uintmax_t)space.f_favail);
    return 0;
}

int destination_failure(const struct destination *destination, int error, const char *verb,
                        const char *path, struct failure *why)
{
    const char *reason = error == -ESTALE ? "the way to it is missing, or leads through a symlink"
                                          : strerror(-error);
    return failure_set(why, error, "cannot %s %s%s%s: %s", verb, destination->path,
                       *path ? "/" : "", path, reason);
}

void parent_cache_free(struct parent_cache *cache)
{
    if (cache->is_open)
        close_fd(&cache->fd);
    bytes_free(&cache->path);
    cache->is_open = false;
}

int destination_parent(const struct destination *destination, struct parent_cache *cache,
                       const char *path)
{
    size_t length = path_name(path) - path;
    if (length == 0)
        return destination->root;
    length--;
    if (cache->is_open && cache->path.size == length && memcmp(cache->path.data, path, length) == 0)
        return cache->fd;
    parent_cache_free(cache);
    bytes_print(&cache->path, "%.*s", (int)length, path);
    if (cache->path.failed)
        return -ENOMEM;
    struct statx attributes;
    AUTO_CLOSE int fd =
        source_locate(destination->root, (const char *)cache->path.data, NULL, &attributes);
    if (fd < 0 || !S_ISDIR(attributes.stx_mode))
        return fd < 0 ? fd : -ESTALE;
    cache->fd = take_fd(&fd);
    cache->is_open = true;
    return cache->fd;
}

int destination_make_directory(struct destination *destination, struct parent_cache *cache,
                               const char *path)
{
    int parent = destination_parent(destination, cache, path);
    if (parent < 0)
        return parent;
    const char *name = path_name(path);
    if (mkdirat(parent, name, S_IRWXU) == 0)
        return 0;
    if (errno != EEXIST)
        return -errno;
    struct statx attributes;
    AUTO_CLOSE int existing = source_locate(parent, name, NULL, &attributes);
    if (existing < 0)
        return existing;
    if (S_ISDIR(attributes.stx_mode)) {
        int error = meet_mount(destination, existing, source_identity(&attributes).device);
        return error ? error : 1;
    }
    if (!destination->overwrite)
        return -EEXIST;
    return unlinkat(parent, name, 0) == 0 && mkdirat(parent, name, S_IRWXU) == 0 ? 0 : -errno;
}

struct draft_name destination_draft_name(struct destination *destination, const char *path,
                                         bool looks_whole)
{
    struct draft_name name = {.is_temporary = destination->overwrite || looks_whole};
    if (name.is_temporary)
        snprintf(name.text, sizeof(name.text), ".quietfs-%d-%u", (int)getpid(),
                 destination->temporary_names++);
    else /* one that is cut short is still too long for the kernel */
        snprintf(name.text, sizeof(name.text), "%s", path_name(path));
    return name;
}

int destination_publish(const struct destination *destination, int parent,
                        const struct draft_name *draft, const char *path)
{
    const char *name = path_name(path);
    unsigned flags = destination->overwrite ? 0 : RENAME_NOREPLACE;
    if (!draft->is_temporary || renameat2(parent, draft->text, parent, name, flags) == 0)
        return 0;
    if (errno == EINVAL &&
        renameat(parent, draft->text, parent, name) == 0) /* NFS takes no flags */
        return 0;
    int error = -errno;
    unlinkat(parent, draft->text, 0);
    return error;
}
