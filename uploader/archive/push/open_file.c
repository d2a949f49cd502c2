#include "archive/push/open_file.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "archive/push/plan.h"
#include "base/cleanup.h"
#include "base/sysfile.h"
#include "source/source.h"

/* In a block device's stat file. */
enum {
    WRITTEN_FIELD = 7,
    DISCARDED_FIELD = 14,
};

/* Sectors written or discarded, by the kernel's counters; 0 if it keeps none. */
static uint64_t sectors_written(dev_t device)
{
    char text[512] = "";
    sysfile_text(text, sizeof(text), "/sys/dev/block/%u:%u/stat", major(device), minor(device));
    uint64_t sectors = 0;
    char *rest = text;
    for (int field = 1; field <= DISCARDED_FIELD; field++) {
        uint64_t value = strtoull(rest, &rest, 10);
        sectors += field == WRITTEN_FIELD || field == DISCARDED_FIELD ? value : 0;
    }
    return sectors;
}

int open_file_create(struct engine *engine, int fd, const char *name, const struct statx *before,
                     const struct entry *entry, struct open_file **created)
{
    size_t path_size = strlen(entry->path) + 1;
    size_t name_size = strlen(name) + 1;
    struct open_file *file = calloc(1, sizeof(*file) + name_size + path_size);
    if (!file) {
        close_fd(&fd);
        return -ENOMEM;
    }
    file->fd = fd;
    file->before = *before;
    file->references = 1;
    file->unread = entry_data_size(entry);
    file->path = memcpy(mempcpy(file->name, name, name_size), entry->path, path_size);
    struct extent extent;
    for (struct slice rest = entry->extents; extent_next(&rest, &extent);)
        file->data_end = extent.offset + extent.length;
    int error = engine_file_open(engine, fd, file->name, &file->reader);
    if (error)
        open_file_release(file);
    else
        *created = file;
    return error;
}

int open_file_watch_device(struct open_file *file)
{
    struct stat status;
    if (fstat(file->fd, &status) != 0)
        return -errno;
    file->device = status.st_rdev;
    file->written_before = sectors_written(file->device);
    return 0;
}

bool file_has_changed(int fd, const struct statx *before)
{
    struct statx now;
    return source_stat(fd, "", &now) != 0 || !source_is_unchanged(before, &now);
}

static void close_file(struct open_file *file)
{
    if (file->reader)
        engine_file_close(file->reader);
    file->reader = NULL;
    close_fd(&file->fd);
}

void open_file_count_read(struct open_file *file, size_t size, const struct transfer *read)
{
    if (read->result < 0)
        file->error = (int)read->result;
    else if ((size_t)read->result < size)
        file->changed = true;
    if (read->result >= 0 && read->zeroed > 0) {
        if (engine_file_only_salvages(file->reader))
            file->error = -EIO;
        else
            file->has_zeros = true;
    }
    if (atomic_fetch_sub(&file->unread, size) != size)
        return;
    if (file->device ? sectors_written(file->device) != file->written_before
                     : file_has_changed(file->fd, &file->before))
        file->changed = true;
    close_file(file);
}

struct open_file *open_file_hold(struct open_file *file)
{
    file->references++;
    return file;
}

void open_file_release(struct open_file *file)
{
    if (file && atomic_fetch_sub(&file->references, 1) == 1) {
        close_file(file);
        if (file->mark && file->plan->release_mark)
            file->plan->release_mark(file->plan->context, file->mark);
        free(file);
    }
}
