#include "archive/push/open_file.h"

#include <string.h>

#include "archive/push/plan.h"
#include "base/cleanup.h"
#include "source/source.h"

int open_file_create(struct engine *engine, int fd, const struct statx *before,
                     const struct entry *entry, struct open_file **created)
{
    size_t path_size = strlen(entry->path) + 1;
    struct open_file *file = calloc(1, sizeof(*file) + path_size);
    if (!file) {
        close_fd(&fd);
        return -ENOMEM;
    }
    file->fd = fd;
    file->before = *before;
    file->references = 1;
    file->unread = entry_data_size(entry);
    memcpy(file->path, entry->path, path_size);
    struct extent extent;
    for (struct slice rest = entry->extents; extent_next(&rest, &extent);)
        file->data_end = extent.offset + extent.length;
    int error = engine_file_open(engine, fd, file->path, &file->reader);
    if (error)
        open_file_release(file);
    else
        *created = file;
    return error;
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
    if (read->result >= 0 && read->zeroed > 0)
        file->has_zeros = true;
    if (atomic_fetch_sub(&file->unread, size) != size)
        return;
    if (file_has_changed(file->fd, &file->before))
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
