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
    int64_t last_written;
};

struct pruner {
    struct store *store;
    const struct prune_options *options;
    struct failure *why;
    struct bytes traces; /* an array, in which a push may recur */
    size_t data_objects; /* of the push being swept, up to the highest that was listed */
    size_t aborted;
    bool found_damage;
};

static void report(const struct pruner *pruner, enum prune_action action,
                   const struct push_id *push)
{
    pruner->options->report(pruner->options->context, action, push);
}

static int delete_object(void *context, const struct store_object *object)
{
    struct pruner *pruner = context;
    struct parsed_key key = key_parse(object->key);
    if (key.kind == KEY_SERIES && key.series == SERIES_DATA)
        pruner->data_objects = max_u64(pruner->data_objects, key.number + 1);
    if (!key_is_in_push(&key) || key.kind == KEY_LEASE)
        return 0;
    return store_delete(pruner->store, object->key, pruner->why);
}

static int abort_upload(void *context, const struct store_unfinished *upload)
{
    struct pruner *pruner = context;
    struct parsed_key key = key_parse(upload->key);
    if (!key_is_in_push(&key))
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
    for (enum single single = SINGLE_SUMS + 1; !error && single < SINGLE_COUNT; single++)
        error = store_list_unfinished(pruner->store, key_of_single(push, single).text, abort_upload,
                                      pruner, pruner->why);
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

/* Returns 1 if the name's manifest is this push's now, 0 if there is none or another, or -errno. */
static int load_if_committed(const struct pruner *pruner, const struct push_id *push,
                             struct manifest *manifest)
{
    int error = catalog_load(pruner->store, push->name, manifest, pruner->why);
    if (error)
        return error == -ENOENT ? 0 : error;
    return text_equal(manifest->summary.push.id, push->id);
}

/* Another prune may have deleted it since the listing, and a push taken its name. */
static int delete_backup(struct pruner *pruner, const struct push_id *push)
{
    enum lease_state lease;
    AUTO_MANIFEST struct manifest manifest = {0};
    int error = lease_examine(pruner->store, push, &lease, pruner->why);
    int committed = error ? error : load_if_committed(pruner, push, &manifest);
    if (committed <= 0)
        return committed;
    if (lease != LEASE_LIVE && !pruner->options->dry_run) {
        error = store_delete(pruner->store, key_of_manifest(push->name).text, pruner->why);
        if (!error)
            error = sweep(pruner, push);
    }
    if (!error)
        report(pruner, lease == LEASE_LIVE ? PRUNE_KEEP : PRUNE_DELETE, push);
    return error;
}

/* Before older backups are deleted for its sake. */
static int check_kept_backup(struct pruner *pruner, struct backup_summary *backup)
{
    AUTO_MANIFEST struct manifest manifest = {0};
    int committed = load_if_committed(pruner, &backup->push, &manifest);
    int error = committed > 0 ? catalog_check_sizes(pruner->store, &manifest, false, pruner->why)
                              : committed;
    backup->lacks_objects = committed == 0 || error;
    if (error != -ENOENT && error != -EBADMSG)
        return error;
    message_error("%s", pruner->why->text);
    pruner->found_damage = true;
    return 0;
}

static int apply_retention(struct pruner *pruner, struct catalog *catalog)
{
    const struct retention *retention = &pruner->options->retention;
    int64_t now = store_now(pruner->store);
    int error = 0;
    for (size_t at = catalog->count; !error && at-- > 0;) {
        if (retention_keeps(retention, catalog->backups, catalog->count, at, now))
            error = check_kept_backup(pruner, &catalog->backups[at]);
    }
    for (size_t at = 0; !error && at < catalog->count; at++) {
        const struct push_id *push = &catalog->backups[at].push;
        if (retention_keeps(retention, catalog->backups, catalog->count, at, now))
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
    if (trace->last_written > into->last_written)
        into->last_written = trace->last_written;
    return true;
}

static int add_trace(struct pruner *pruner, const char *name, int64_t time)
{
    struct parsed_key key = key_parse(name);
    if (!key_is_in_push(&key))
        return 0;
    struct trace trace = {key.push, key.kind == KEY_LEASE, time};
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

static bool is_stale(const struct pruner *pruner, int64_t time)
{
    return store_now(pruner->store) - time > LEASE_LIFETIME;
}

/* A manifest's upload does not say whose it is, so only its age tells that it is dead. */
static int trace_upload(void *context, const struct store_unfinished *upload)
{
    struct pruner *pruner = context;
    if (key_parse(upload->key).kind == KEY_MANIFEST && is_stale(pruner, upload->started) &&
        !pruner->options->dry_run)
        return store_abort_unfinished(pruner->store, upload, pruner->why);
    return add_trace(pruner, upload->key, upload->started);
}

/* The manifest is read after the lease: a push deletes its lease only after it has committed.
 * Fresh objects with neither may be a copy of a backup that is still arriving. */
static int clear_if_dead(struct pruner *pruner, const struct trace *trace)
{
    const struct push_id *push = &trace->push;
    bool dry_run = pruner->options->dry_run;
    enum lease_state lease;
    AUTO_MANIFEST struct manifest manifest = {0};
    int error = lease_examine(pruner->store, push, &lease, pruner->why);
    int committed = error ? error : load_if_committed(pruner, push, &manifest);
    if (committed < 0)
        return committed == -EBADMSG ? 0 : committed;
    if (committed)
        return lease == LEASE_DEAD && !dry_run ? delete_lease(pruner, push) : 0;
    bool is_dead =
        lease == LEASE_DEAD || (lease == LEASE_NONE && is_stale(pruner, trace->last_written));
    error = is_dead && !dry_run ? sweep(pruner, push) : 0;
    if (!error)
        report(pruner, is_dead ? PRUNE_CLEAR : PRUNE_SPARE, push);
    return error;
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
    if (!error && (catalog.unusable > 0 || pruner.found_damage))
        return failure_set(why, -EBADMSG,
                           "the damaged backups were neither counted nor deleted; to give one up, "
                           "delete its manifest");
    return error;
}
