#include "archive/evidence/hasher.h"

#include <errno.h>
#include <stdlib.h>

#include "archive/table.h"
#include "base/clock.h"
#include "base/thread.h"

/* How long a failure elsewhere can go unnoticed by a thread that waits for its turn. */
#define PATIENCE (50 * MILLISECOND)

#define NO_MORE_DATA UINT64_MAX

struct queued_file {
    /* The naming thread's. */
    STAILQ_ENTRY(queued_file) link;
    struct entry entry;
    uint32_t later_links;

    /* The offset of the data that is due. Whoever holds that data owns the fields below; after
     * NO_MORE_DATA, the naming thread does. */
    atomic_uint_fast64_t turn;
    struct sha256 sum;
    uint64_t hashed;
    uint64_t extent_end;
    struct slice later_extents;
    struct sha256_text result;

    uint8_t storage[];
};

/* A file that has more names to come. */
struct link_target {
    uint32_t names_left;
    uint64_t size;
    struct sha256_text sha256;
};

struct hasher {
    /* Fixed. */
    struct task *task;
    hash_taker *take;
    void *context;

    /* The naming thread's. */
    STAILQ_HEAD(, queued_file) queue;
    struct table link_targets; /* by path */

    /* Only for waiting until a file's `turn` moves. */
    pthread_mutex_t lock;
    pthread_cond_t turn_moved;
};

struct hasher *hasher_create(struct task *task, hash_taker *take, void *context)
{
    struct hasher *hasher = malloc(sizeof(*hasher));
    if (!hasher)
        return NULL;
    *hasher = (struct hasher){.task = task, .take = take, .context = context};
    STAILQ_INIT(&hasher->queue);
    pthread_mutex_init(&hasher->lock, NULL);
    condition_init(&hasher->turn_moved);
    return hasher;
}

static void drop_oldest(struct hasher *hasher)
{
    struct queued_file *file = STAILQ_FIRST(&hasher->queue);
    STAILQ_REMOVE_HEAD(&hasher->queue, link);
    free(file);
}

void hasher_free(struct hasher *hasher)
{
    if (!hasher)
        return;
    while (!STAILQ_EMPTY(&hasher->queue))
        drop_oldest(hasher);
    table_free(&hasher->link_targets);
    pthread_cond_destroy(&hasher->turn_moved);
    pthread_mutex_destroy(&hasher->lock);
    free(hasher);
}

/* A hole can take minutes, so this gives up when the task fails. */
static int hash_hole(struct hasher *hasher, struct queued_file *file, uint64_t end,
                     struct failure *why)
{
    static const uint8_t zeros[16 * KIB];
    while (file->hashed < end) {
        if (task_has_failed(hasher->task))
            return task_check(hasher->task, why);
        size_t size = min_u64(end - file->hashed, sizeof(zeros));
        sha256_add(&file->sum, slice_of(zeros, size));
        file->hashed += size;
    }
    return 0;
}

/* Gives the file to whoever holds its next data, or ends its hash. */
static int pass_turn(struct hasher *hasher, struct queued_file *file, struct failure *why)
{
    uint64_t next = file->hashed;
    if (next == file->extent_end) {
        struct extent extent;
        bool has_more = extent_next(&file->later_extents, &extent);
        next = has_more ? extent.offset : NO_MORE_DATA;
        file->extent_end = has_more ? extent.offset + extent.length : 0;
    }
    if (next != NO_MORE_DATA) {
        file->turn = next;
        return 0;
    }
    int error = hash_hole(hasher, file, file->entry.size, why);
    if (error)
        return error;
    file->result = sha256_end(&file->sum);
    file->turn = NO_MORE_DATA;
    return 0;
}

static int await_turn(struct hasher *hasher, struct queued_file *file, uint64_t offset,
                      struct failure *why)
{
    if (file->turn == offset)
        return 0;
    pthread_mutex_lock(&hasher->lock);
    while (file->turn != offset && !task_has_failed(hasher->task))
        condition_wait_until(&hasher->turn_moved, &hasher->lock, clock_now() + PATIENCE);
    pthread_mutex_unlock(&hasher->lock);
    return task_check(hasher->task, why);
}

/* Hashes neighbouring spans of one file. */
static int hash_spans(struct hasher *hasher, const uint8_t *data, const struct span *span,
                      const struct span *end, struct failure *why)
{
    struct queued_file *file = span->file;
    int error = await_turn(hasher, file, span->file_offset, why);
    for (; !error && span < end; span++) {
        error = hash_hole(hasher, file, span->file_offset, why);
        if (error)
            return error;
        sha256_add(&file->sum, slice_of(data + span->frame_offset, span->size));
        file->hashed += span->size;
        error = pass_turn(hasher, file, why);
    }
    if (!error && !end[-1].ends_file) {
        pthread_mutex_lock(&hasher->lock);
        pthread_cond_broadcast(&hasher->turn_moved);
        pthread_mutex_unlock(&hasher->lock);
    }
    return error;
}

/* Last file first: the next frame waits for that one, and only the first can make this one wait. */
int hasher_add_frame(struct hasher *hasher, const uint8_t *data, const struct span *spans,
                     size_t span_count, struct failure *why)
{
    int error = 0;
    for (size_t end = span_count, start; !error && end > 0; end = start) {
        for (start = end - 1; start > 0 && spans[start - 1].file == spans[start].file;)
            start--;
        error = hash_spans(hasher, data, spans + start, spans + end, why);
    }
    return error;
}

static int give_link(struct hasher *hasher, const struct entry *entry, struct failure *why)
{
    struct link_target *target = table_find(&hasher->link_targets, slice_of_text(entry->target));
    if (!target)
        return failure_set(why, -EBADMSG, "cannot hash %s: it is a hard link to no stored file",
                           entry->path);
    struct file_hash hash = {entry->path, target->size, target->sha256};
    if (--target->names_left == 0)
        table_remove(&hasher->link_targets, target);
    return hasher->take(hasher->context, &hash, why);
}

static int give_file(struct hasher *hasher, const struct queued_file *file, struct failure *why)
{
    struct file_hash hash = {file->entry.path, file->entry.size, file->result};
    struct slice key = slice_of_text(hash.path);
    if (file->later_links > 0 && !table_find(&hasher->link_targets, key)) {
        struct link_target *target = table_add(&hasher->link_targets, key, sizeof(*target));
        if (!target)
            return out_of_memory(why);
        *target = (struct link_target){file->later_links, hash.size, hash.sha256};
    }
    return hasher->take(hasher->context, &hash, why);
}

static int give_finished(struct hasher *hasher, struct failure *why)
{
    int error = 0;
    for (const struct queued_file *file;
         !error && (file = STAILQ_FIRST(&hasher->queue)) && file->turn == NO_MORE_DATA;) {
        error = file->entry.hard_link ? give_link(hasher, &file->entry, why)
                                      : give_file(hasher, file, why);
        drop_oldest(hasher);
    }
    return error;
}

int hasher_add_entry(struct hasher *hasher, const struct entry *entry, uint32_t later_links,
                     void **added, struct failure *why)
{
    *added = NULL;
    if (!S_ISREG(entry->mode))
        return 0;
    struct entry needed = *entry;
    needed.xattrs = slice_of("", 0);
    struct queued_file *file = calloc(1, sizeof(*file) + entry_copy_size(&needed));
    if (!file)
        return out_of_memory(why);
    file->entry = entry_copy(&needed, file->storage);
    file->later_links = later_links;
    file->later_extents = file->entry.extents;
    STAILQ_INSERT_TAIL(&hasher->queue, file, link);
    int error = 0;
    if (entry->hard_link)
        file->turn = NO_MORE_DATA;
    else
        error = pass_turn(hasher, file, why);
    if (!error && file->turn != NO_MORE_DATA)
        *added = file;
    return error ? error : give_finished(hasher, why);
}

int hasher_finish(struct hasher *hasher, struct failure *why)
{
    int error = give_finished(hasher, why);
    if (error || STAILQ_EMPTY(&hasher->queue))
        return error;
    return failure_set(why, -EBADMSG, "cannot hash %s: some of its data never came",
                       STAILQ_FIRST(&hasher->queue)->entry.path);
}
