#include "archive/prune/prune.h"

#include <errno.h>
#include <stdlib.h>

#include "archive/catalog.h"
#include "archive/lease.h"
#include "base/text.h"

/* A push of which the store holds something. */
struct trace {
    struct push_id push;
    bool has_lease;
    bool has_more; /* than a lease that is only just being written */
};

struct pruner {
    struct store *store;
    const struct prune_options *options;
    struct failure *why;
    struct bytes traces; /* an array, in which a push may recur */
    size_t data_objects; /* of the push being swept, up to the highest that was listed */
    size_t aborted;
};

static void report(const struct pruner *pruner, enum prune_action action,
                   const struct push_id *push)
{
    pruner->options->report(pruner->options->context, action, push);
}

static bool is_in_push(const struct parsed_key *key)
{
    return key->kind != KEY_FOREIGN && key->kind != KEY_MANIFEST;
}

static int delete_object(void *context, const struct store_object *object)
{
    struct pruner *pruner = context;
    struct parsed_key key = key_parse(object->key);
    if (key.kind == KEY_SERIES && key.series == SERIES_DATA)
        pruner->data_objects = max_u64(pruner->data_objects, key.number + 1);
    if (!is_in_push(&key) || key.kind == KEY_LEASE)
        return 0;
    return store_delete(pruner->store, object->key, pruner->why);
}

static int abort_upload(void *context, const struct store_unfinished *upload)
{
    struct pruner *pruner = context;
    struct parsed_key key = key_parse(upload->key);
    if (!is_in_push(&key))
        return 0;
    pruner->aborted++;
    return store_abort_unfinished(pruner->store, upload, pruner->why);
}

/* Some servers show an upload only to those who name its key. Objects are completed in order, so
 * the unfinished ones come right after the last that exists. */
static int abort_uploads(struct pruner *pruner, const struct push_id *push)
{
    int error = store_list_unfinished(pruner->store, key_in_push(push, "").text, abort_upload,
                                      pruner, pruner->why);
    size_t number = pruner->data_objects;
    for (pruner->aborted = 1; !error && pruner->aborted > 0; number++) {
        pruner->aborted = 0;
        error = store_list_unfinished(pruner->store, key_in_series(push, SERIES_DATA, number).text,
                                      abort_upload, pruner, pruner->why);
    }
    return error;
}

static int delete_lease(const struct pruner *pruner, const struct push_id *push)
{
    return store_delete(pruner->store, key_in_push(push, LEASE_OBJECT).text, pruner->why);
}

/* The lease goes last, so that a prune which is cut short leaves a trace for the next. */
static int sweep(struct pruner *pruner, const struct push_id *push)
{
    pruner->data_objects = 0;
    int error = store_list(pruner->store, key_in_push(push, "").text, STORE_RECURSIVE,
                           delete_object, pruner, pruner->why);
    if (!error)
        error = abort_uploads(pruner, push);
    return error ? error : delete_lease(pruner, push);
}

static int delete_backup(struct pruner *pruner, const struct push_id *push)
{
    enum lease_state lease;
    int error = lease_examine(pruner->store, push, &lease, pruner->why);
    if (error)
        return error;
    report(pruner, lease == LEASE_LIVE ? PRUNE_KEEP : PRUNE_DELETE, push);
    if (lease == LEASE_LIVE || pruner->options->dry_run)
        return 0;
    error = store_delete(pruner->store, key_of_manifest(push->name).text, pruner->why);
    return error ? error : sweep(pruner, push);
}

static int apply_retention(struct pruner *pruner, const struct catalog *catalog)
{
    int64_t now = store_now(pruner->store);
    int error = 0;
    for (size_t at = 0; !error && at < catalog->count; at++) {
        const struct push_id *push = &catalog->backups[at].push;
        if (retention_keeps(&pruner->options->retention, catalog->backups, catalog->count, at, now))
            report(pruner, PRUNE_KEEP, push);
        else
            error = delete_backup(pruner, push);
    }
    return error;
}

static int compare_pushes(const void *left, const void *right)
{
    const struct push_id *a = left;
    const struct push_id *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->id, b->id);
}

static struct trace *traces_of(const struct pruner *pruner, size_t *count)
{
    *count = pruner->traces.size / sizeof(struct trace);
    return (struct trace *)pruner->traces.data;
}

static bool merge_trace(struct trace *into, const struct trace *trace)
{
    if (compare_pushes(&into->push, &trace->push) != 0)
        return false;
    into->has_lease |= trace->has_lease;
    into->has_more |= trace->has_more;
    return true;
}

static int add_trace(struct pruner *pruner, const char *name, int64_t time)
{
    struct parsed_key key = key_parse(name);
    if (!is_in_push(&key))
        return 0;
    bool is_lease = key.kind == KEY_LEASE;
    struct trace trace = {key.push, is_lease,
                          !is_lease || store_now(pruner->store) - time > LEASE_LIFETIME};
    size_t count;
    struct trace *traces = traces_of(pruner, &count);
    if (count == 0 || !merge_trace(&traces[count - 1], &trace))
        bytes_add(&pruner->traces, &trace, sizeof(trace));
    return pruner->traces.failed ? out_of_memory(pruner->why) : 0;
}

static int trace_object(void *context, const struct store_object *object)
{
    return add_trace(context, object->key, object->modified);
}

static int trace_upload(void *context, const struct store_unfinished *upload)
{
    return add_trace(context, upload->key, upload->started);
}

/* The manifest is read after the lease: a push deletes its lease only after it has committed. */
static int clear_if_dead(struct pruner *pruner, const struct trace *trace)
{
    const struct push_id *push = &trace->push;
    enum lease_state lease;
    int error = lease_examine(pruner->store, push, &lease, pruner->why);
    if (error || (lease == LEASE_NONE && !trace->has_more))
        return error;
    AUTO_MANIFEST struct manifest manifest = {0};
    error = catalog_load(pruner->store, push->name, &manifest, pruner->why);
    if (error && error != -ENOENT)
        return error == -EBADMSG ? 0 : error;
    if (!error && text_equal(manifest.summary.push.id, push->id))
        return lease == LEASE_DEAD && !pruner->options->dry_run ? delete_lease(pruner, push) : 0;
    report(pruner, lease == LEASE_LIVE ? PRUNE_SPARE : PRUNE_CLEAR, push);
    return lease == LEASE_LIVE || pruner->options->dry_run ? 0 : sweep(pruner, push);
}

static bool is_settled_backup(const struct catalog *catalog, const struct trace *trace)
{
    for (size_t at = 0; !trace->has_lease && at < catalog->count; at++) {
        if (compare_pushes(&catalog->backups[at].push, &trace->push) == 0)
            return true;
    }
    return false;
}

static int clear_leftovers(struct pruner *pruner, const struct catalog *catalog)
{
    int error = store_list(pruner->store, "", STORE_RECURSIVE, trace_object, pruner, pruner->why);
    if (!error)
        error = store_list_unfinished(pruner->store, "", trace_upload, pruner, pruner->why);
    size_t count;
    struct trace *traces = traces_of(pruner, &count);
    if (count > 0)
        qsort(traces, count, sizeof(*traces), compare_pushes);
    for (size_t at = 0; !error && at < count; at++) {
        bool recurs = at + 1 < count && merge_trace(&traces[at + 1], &traces[at]);
        if (!recurs && !is_settled_backup(catalog, &traces[at]))
            error = clear_if_dead(pruner, &traces[at]);
    }
    return error;
}

int prune(struct store *store, const struct prune_options *options, struct failure *why)
{
    struct pruner pruner = {.store = store, .options = options, .why = why};
    AUTO_CATALOG struct catalog catalog = {0};
    int error = catalog_read(store, &catalog, why);
    if (!error && catalog.needs_newer)
        return failure_set(why, -EPROTONOSUPPORT,
                           "nothing was pruned: those backups may depend on others");
    if (!error)
        error = apply_retention(&pruner, &catalog);
    if (!error)
        error = clear_leftovers(&pruner, &catalog);
    bytes_free(&pruner.traces);
    if (!error && catalog.unusable > 0)
        return failure_set(why, -EBADMSG,
                           "backups with a damaged manifest were left alone; delete that manifest, "
                           "and the next prune clears the rest");
    return error;
}
