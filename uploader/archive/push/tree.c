#include "archive/push/tree.h"

#include <string.h>

#include "archive/format/pax.h"
#include "archive/push/capture.h"
#include "archive/table.h"
#include "base/cleanup.h"

/* A stored file that has more names to come. */
struct link_target {
    uint32_t names_left;
    char path[];
};

struct tree_packer {
    struct task *task;
    struct packer *packer;
    const struct stat *store;
    struct table link_targets; /* by identity */
    struct bytes header;
    struct capture capture;
};

static bool has_other_names(const struct tree_packer *tree, const struct statx *attributes)
{
    return attributes->stx_nlink > 1 && !S_ISDIR(attributes->stx_mode) &&
           !packer_plan(tree->packer)->splits_hard_links;
}

static struct link_target *find_target(struct tree_packer *tree, const struct statx *attributes)
{
    struct identity identity = source_identity(attributes);
    if (!has_other_names(tree, attributes))
        return NULL;
    return table_find(&tree->link_targets, slice_of(&identity, sizeof(identity)));
}

static int remember_target(struct tree_packer *tree, const struct walk_item *item,
                           struct failure *why)
{
    struct identity identity = source_identity(&item->attributes);
    size_t path_size = strlen(item->path) + 1;
    struct link_target *target = table_add(
        &tree->link_targets, slice_of(&identity, sizeof(identity)), sizeof(*target) + path_size);
    if (!target)
        return out_of_memory(why);
    target->names_left = item->attributes.stx_nlink - 1;
    memcpy(target->path, item->path, path_size);
    return 0;
}

static int add_member(struct tree_packer *tree, struct entry *entry, const struct origin *origin,
                      struct failure *why)
{
    tree->header.size = 0;
    pax_header(entry, &tree->header);
    if (tree->header.failed)
        return out_of_memory(why);
    uint64_t size = entry_data_size(entry);
    int error = packer_add_entry(tree->packer, entry, bytes_slice(&tree->header), origin, why);
    return error ? error : packer_add_zeros(tree->packer, round_up(size, PAX_BLOCK) - size, why);
}

static int add_hard_link(struct tree_packer *tree, struct entry *entry, const struct origin *origin,
                         struct link_target *target, struct failure *why)
{
    entry->hard_link = true;
    entry->target = target->path;
    int error = add_member(tree, entry, origin, why);
    if (--target->names_left == 0)
        table_remove(&tree->link_targets, target);
    return error;
}

static int add_note(void *context, const struct note *note, struct failure *why)
{
    return packer_add_note(((struct tree_packer *)context)->packer, note, why);
}

/* Leaves *file NULL if there is no data to read. */
static int open_data(struct tree_packer *tree, struct walk_item *item, const struct entry *entry,
                     struct open_file **file)
{
    if (entry->extents.size == 0)
        return 0;
    AUTO_FREE char *name = packer_full_path(tree->packer, entry->path);
    if (!name)
        return -ENOMEM;
    return open_file_create(tree->task->engine, take_fd(&item->fd), name, &item->attributes, entry,
                            file);
}

/* A file that was cut after its stat looks like one hole, and no read would find that out. */
static int check_file_without_data(struct tree_packer *tree, const struct walk_item *item,
                                   struct failure *why)
{
    struct note note = {NOTE_CHANGED, item->path, "changed while it was read"};
    return file_has_changed(item->fd, &item->attributes) ? add_note(tree, &note, why) : 0;
}

static int add_item(void *context, struct walk_item *item, struct failure *why)
{
    struct tree_packer *tree = context;
    struct entry entry = entry_from_stat(item->path, &item->attributes);
    struct link_target *target = find_target(tree, &item->attributes);
    struct origin origin = {.attributes = &item->attributes};
    if (target)
        return add_hard_link(tree, &entry, &origin, target, why);

    int error = capture_entry(&tree->capture, item->fd, &item->attributes, &entry);
    if (!error)
        error = open_data(tree, item, &entry, &origin.file);
    if (error) {
        bool is_needed = S_ISDIR(entry.mode); /* by what it holds */
        struct note note = {NOTE_UNREADABLE, item->path, strerror(-error),
                            is_needed ? NULL : &item->attributes};
        error = add_note(tree, &note, why);
        if (error || !is_needed)
            return error;
    }
    error = add_member(tree, &entry, &origin, why);
    if (!error && !origin.file && entry.size > 0)
        error = check_file_without_data(tree, item, why);
    open_file_release(origin.file);
    return !error && has_other_names(tree, &item->attributes) ? remember_target(tree, item, why)
                                                              : error;
}

struct tree_packer *tree_packer_create(struct task *task, struct packer *packer,
                                       const struct stat *store)
{
    struct tree_packer *tree = calloc(1, sizeof(*tree));
    if (tree) {
        tree->task = task;
        tree->packer = packer;
        tree->store = store;
    }
    return tree;
}

static void tree_packer_free(struct tree_packer *tree)
{
    table_free(&tree->link_targets);
    bytes_free(&tree->header);
    capture_free(&tree->capture);
    free(tree);
}

int tree_packer_end(struct tree_packer *tree, int error, struct failure *why)
{
    if (!error)
        error = packer_add_zeros(tree->packer, PAX_END_SIZE, why);
    tree_packer_free(tree);
    return error;
}

int tree_add_source(struct tree_packer *tree, struct source *source, const struct walk_rules *rules,
                    struct failure *why)
{
    struct walk_rules with_store = *rules;
    with_store.store = tree->store;
    struct walk_visitor visitor = {.context = tree, .visit = add_item, .note = add_note};
    return walk(source, &with_store, &visitor, why);
}

int tree_add_generated(struct tree_packer *tree, const struct entry *entry,
                       data_generator *generate, void *context, struct failure *why)
{
    struct entry member = *entry;
    if (capture_fill_holes(&tree->capture, &member))
        return out_of_memory(why);
    return add_member(tree, &member, &(struct origin){.generate = generate, .context = context},
                      why);
}

int tree_drain(struct tree_packer *tree, struct failure *why)
{
    return packer_drain(tree->packer, why);
}

int pack_file(struct task *task, struct packer *packer, struct source *source, struct failure *why)
{
    struct tree_packer *tree = tree_packer_create(task, packer, NULL);
    if (!tree)
        return out_of_memory(why);
    struct walk_item item = {.path = source_single_name(source)};
    item.fd = source_open_single(source, &item.attributes);
    struct entry entry = entry_from_stat(item.path, &item.attributes);
    struct open_file *file = NULL;
    int error = item.fd < 0 ? item.fd : 0;
    if (!error && !source_is_device(source))
        error = capture_entry(&tree->capture, item.fd, &item.attributes, &entry);
    if (!error)
        error = capture_fill_holes(&tree->capture, &entry);
    if (!error)
        error = open_data(tree, &item, &entry, &file);
    if (!error && file && source_is_device(source))
        error = open_file_watch_device(file);
    if (error) {
        failure_set(why, error, "cannot read %s: %s", source_path(source), strerror(-error));
    } else {
        task->total = entry.size;
        error = packer_add_entry(packer, &entry, slice_of("", 0),
                                 &(struct origin){&item.attributes, file}, why);
    }
    open_file_release(file);
    close_fd(&item.fd);
    tree_packer_free(tree);
    return error;
}
