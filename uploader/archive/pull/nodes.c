#include "archive/pull/nodes.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include "archive/pull/attributes.h"
#include "archive/task.h"
#include "base/cleanup.h"
#include "source/source.h"

static int make_special(int parent, const char *name, const struct entry *entry)
{
    int failed = S_ISLNK(entry->mode) ? symlinkat(entry->target, parent, name)
                                      : mknodat(parent, name, (entry->mode & S_IFMT) | S_IRUSR,
                                                makedev(entry->device_major, entry->device_minor));
    return failed ? -errno : 0;
}

/* In a directory that others can write to, the name may be somebody else's file by now. */
static int decorate_special(struct destination *destination, int parent, const char *name,
                            const struct entry *entry)
{
    struct statx made;
    AUTO_CLOSE int fd = source_locate(parent, name, NULL, &made);
    if (fd < 0)
        return fd;
    if ((made.stx_mode & S_IFMT) != (entry->mode & S_IFMT) || made.stx_nlink != 1)
        return -EEXIST;
    return attributes_apply(destination, fd, entry);
}

int restore_special(struct destination *destination, struct parent_cache *cache,
                    const struct entry *entry, struct failure *why)
{
    struct draft_name draft = destination_draft_name(destination, entry->path, false);
    int parent = destination_parent(destination, cache, entry->path);
    int error = parent < 0 ? parent : make_special(parent, draft.text, entry);
    if (error == -EPERM) {
        attributes_report_loss(destination, entry, "the special file", error);
        return 0;
    }
    if (!error)
        error = decorate_special(destination, parent, draft.text, entry);
    if (!error)
        error = destination_publish(destination, parent, &draft, entry->path);
    return error ? destination_failure(destination, error, "make", entry->path, why) : 0;
}

int restore_hard_link(struct destination *destination, struct parent_cache *cache,
                      const struct entry *entry, struct failure *why)
{
    struct parent_cache target_cache = {0};
    struct draft_name draft = destination_draft_name(destination, entry->path, false);
    int from = destination_parent(destination, &target_cache, entry->target);
    int to = from < 0 ? from : destination_parent(destination, cache, entry->path);
    int error = to < 0 ? to : 0;
    if (!error && linkat(from, path_name(entry->target), to, draft.text, 0) != 0)
        error = -errno;
    parent_cache_free(&target_cache);
    if (error == -ENOENT && !S_ISREG(entry->mode)) { /* its target could not be made either */
        attributes_report_loss(destination, entry, "the special file", error);
        return 0;
    }
    if (!error)
        error = destination_publish(destination, to, &draft, entry->path);
    return error ? destination_failure(destination, error, "link", entry->path, why) : 0;
}

struct stacked_directory {
    struct stacked_directory *below;
    struct entry entry;
    uint8_t storage[];
};

static int finish_directory(struct directory_stack *stack, const struct entry *entry)
{
    struct destination *destination = stack->destination;
    AUTO_CLOSE int located = source_locate(destination->root, entry->path, NULL, NULL);
    if (located < 0)
        return located;
    AUTO_CLOSE int fd = openat(located, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    return attributes_apply(destination, fd, entry);
}

static int pop(struct directory_stack *stack, int error, struct failure *why)
{
    AUTO_FREE struct stacked_directory *top = stack->top;
    stack->top = top->below;
    if (error)
        return error;
    error = finish_directory(stack, &top->entry);
    return error ? destination_failure(stack->destination, error, "finish", top->entry.path, why)
                 : 0;
}

int directory_stack_push(struct directory_stack *stack, const struct entry *entry,
                         struct failure *why)
{
    while (stack->top && !path_is_within(entry->path, stack->top->entry.path)) {
        int error = pop(stack, 0, why);
        if (error)
            return error;
    }
    struct stacked_directory *pushed = malloc(sizeof(*pushed) + entry_copy_size(entry));
    if (!pushed)
        return out_of_memory(why);
    pushed->below = stack->top;
    pushed->entry = entry_copy(entry, pushed->storage);
    stack->top = pushed;
    return 0;
}

int directory_stack_end(struct directory_stack *stack, int error, struct failure *why)
{
    while (stack->top)
        error = pop(stack, error, why);
    return error;
}
