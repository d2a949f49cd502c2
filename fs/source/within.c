#include "source/within.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "source/mounts.h"

/* A file's place on its file system, whichever mount shows it. */
struct location {
    uint64_t device;
    char path[2 * PATH_MAX];
};

static bool locate(const struct mount_table *table, const char *path, struct location *location)
{
    struct statx attributes;
    if (statx(AT_FDCWD, path, 0, STATX_MNT_ID, &attributes) ||
        !(attributes.stx_mask & STATX_MNT_ID))
        return false;
    for (size_t i = 0; i < table->count; i++) {
        const struct mount_entry *mount = &table->entries[i];
        const char *rest = path_beneath(path, mount->path);
        if (mount->id != attributes.stx_mnt_id || !rest)
            continue;
        location->device = mount->device;
        snprintf(location->path, sizeof(location->path), "%s%s%s", mount->root,
                 *rest && mount->root[1] ? "/" : "", rest);
        return true;
    }
    return false;
}

static bool is_beneath(const struct location *inner, uint64_t device, const char *path)
{
    return inner->device == device && path_beneath(inner->path, path);
}

bool source_contains(const struct source *source, const char *path)
{
    struct mount_table table;
    if (path_beneath(path, source_path(source)) || mount_table_load(&table))
        return true;
    /* The table of a chroot lacks the mount that it is in; the names must then do. */
    struct location inner;
    struct location top;
    bool is_located = locate(&table, path, &inner);
    bool contains = is_located && locate(&table, source_path(source), &top) &&
                    is_beneath(&inner, top.device, top.path);
    for (size_t i = 0; is_located && !contains && i < table.count; i++) {
        const struct mount_entry *mount = &table.entries[i];
        contains = path_beneath(mount->path, source_path(source)) &&
                   is_beneath(&inner, mount->device, mount->root);
    }
    mount_table_free(&table);
    return contains;
}

char *output_place(const char *path)
{
    struct stat file;
    AUTO_FREE char *copy = strdup(path);
    return copy ? realpath(stat(path, &file) == 0 ? copy : dirname(copy), NULL) : NULL;
}

int source_refuse_inside(const struct source *source, const char *what, const char *path,
                         struct failure *why)
{
    AUTO_FREE char *real = output_place(path);
    if (!real || !source_contains(source, real))
        return 0;
    return failure_set(why, -EINVAL,
                       "%s %s would lie inside the source %s, which must not change; put it on "
                       "another file system (one beneath the source will do for a mount with -o "
                       "one_file_system, or a push with --one-file-system)",
                       what, path, source_path(source));
}
