#include "archive/prune/prune.h"

#include <errno.h>

#include "archive/catalog.h"
#include "archive/chain.h"
#include "archive/lease.h"
#include "archive/prune/sweep.h"
#include "archive/prune/traces.h"
#include "base/cleanup.h"

/* A backup that is needed. All links of a chain have one seed, which is 0 here if it is unknown. */
struct link {
    struct push_id push;
    uint64_t depth;
    uint64_t page_seed;
};

struct pruner {
    struct store *store;
    const struct prune_options *options;
    struct failure *why;
    struct catalog catalog;
    bool *kept;        /* for each backup of the catalog */
    struct bytes gaps; /* an array of the links that the catalog lacks */
    struct traces leftovers;
    bool found_damage;
};

static void report(const struct pruner *pruner, enum prune_action action,
                   const struct push_id *push)
{
    pruner->options->report(pruner->options->context, action, push);
}

/* Returns 1 if the name's manifest is this push's now, 0 if there is none or another, or -errno. */
static int load_if_committed(const struct pruner *pruner, const struct push_id *push,
                             struct manifest *manifest)
{
    int error = catalog_load_push(pruner->store, push, manifest, pruner->why);
    return !error ? 1 : error == -ENOENT ? 0 : error;
}

/* Only this sets `kept`, so a chain that is kept from some link on need not be followed. */
static void keep_chain(struct pruner *pruner, struct link link)
{
    const struct catalog *catalog = &pruner->catalog;
    for (const struct backup_summary *backup; (backup = catalog_find(catalog, &link.push));) {
        bool was_kept = pruner->kept[backup - catalog->backups];
        pruner->kept[backup - catalog->backups] = true;
        if (was_kept || backup->depth == 0)
            return;
        link = (struct link){backup->parent, backup->depth - 1, link.page_seed};
    }
    bytes_add(&pruner->gaps, &link, sizeof(link));
}

/* A missing manifest may come back: from another prune, or by the user's hand. So that backup's
 * objects stay, and so does every backup that it may build on. */
static bool gap_may_need(const struct pruner *pruner, struct link link)
{
    const struct link *gaps = (const struct link *)pruner->gaps.data;
    for (size_t at = 0; at < ARRAY_COUNT(&pruner->gaps, struct link); at++) {
        if (push_id_equal(&gaps[at].push, &link.push) ||
            (gaps[at].page_seed == link.page_seed && gaps[at].depth > link.depth))
            return true;
    }
    return false;
}

static struct link link_of(const struct manifest *manifest)
{
    return (struct link){manifest->summary.push, manifest->summary.depth, manifest->page_seed};
}

/* The manifest is read after the lease: a push deletes its lease only after it has committed. */
static int keep_parent_of(struct pruner *pruner, const struct push_id *push)
{
    enum lease_state lease;
    struct push_id parent = {0};
    AUTO_MANIFEST struct manifest manifest = {0};
    int error = lease_examine(pruner->store, push, &lease, &parent, pruner->why);
    int committed = error ? error : load_if_committed(pruner, push, &manifest);
    const struct backup_summary *child = &manifest.summary;
    if (committed > 0 && child->depth > 0)
        keep_chain(pruner, (struct link){child->parent, child->depth - 1, manifest.page_seed});
    else if (*parent.id)
        keep_chain(pruner, (struct link){parent});
    return committed >= 0 || (!error && committed == -EBADMSG) ? 0 : committed;
}

/* Of the pushes that are running, or have ended since the catalog was read. */
static int keep_parents_of_newcomers(struct pruner *pruner)
{
    AUTO_TRACES struct traces traces = {0};
    int error = traces_add_objects(&traces, pruner->store, pruner->why);
    size_t count;
    const struct trace *items = traces_merge(&traces, &count);
    for (size_t at = 0; !error && at < count; at++) {
        if (!catalog_find(&pruner->catalog, &items[at].push))
            error = keep_parent_of(pruner, &items[at].push);
    }
    return !error && pruner->gaps.failed ? out_of_memory(pruner->why) : error;
}

static int keep_if_needed(struct pruner *pruner, struct link link)
{
    int error = pruner->options->dry_run ? 0 : keep_parents_of_newcomers(pruner);
    if (gap_may_need(pruner, link))
        keep_chain(pruner, link);
    return error;
}

/* A push writes its lease and later looks for its parent's manifest. Here the manifest is deleted
 * and then the leases are looked at, so one of the two always sees the other. */
static int withdraw_manifest(struct pruner *pruner, size_t which, struct link link)
{
    const struct push_id *push = &pruner->catalog.backups[which].push;
    struct key key = key_of_manifest(push->name);
    AUTO_FREE char *text = NULL;
    size_t size;
    int error = store_load(pruner->store, key.text, MANIFEST_MAX_SIZE, &text, &size, pruner->why);
    if (error || !strstr(text, push->id))
        return error == -ENOENT ? 0 : error;
    error = store_delete(pruner->store, key.text, pruner->why);
    if (!error)
        error = keep_if_needed(pruner, link);
    if (!error && !pruner->kept[which])
        return 0;
    struct failure unrestored;
    int lost = store_put(pruner->store, key.text, text, size, STORE_IF_ABSENT, &unrestored);
    if (!lost || error)
        return error;
    return failure_set(pruner->why, lost,
                       "a new backup builds on %s, which is lost: %s; push again", push->name,
                       unrestored.text);
}

/* Another prune may have deleted it since the listing, and a push taken its name. */
static int delete_backup(struct pruner *pruner, size_t which)
{
    const struct push_id *push = &pruner->catalog.backups[which].push;
    enum lease_state lease;
    AUTO_MANIFEST struct manifest manifest = {0};
    int error = lease_examine(pruner->store, push, &lease, NULL, pruner->why);
    int committed = error ? error : load_if_committed(pruner, push, &manifest);
    if (committed <= 0)
        return committed;
    if (lease == LEASE_LIVE)
        keep_chain(pruner, link_of(&manifest));
    /* Beforehand too, since a prune that is killed cannot put a manifest back. */
    error = keep_if_needed(pruner, link_of(&manifest));
    if (!error && !pruner->kept[which] && !pruner->options->dry_run) {
        error = withdraw_manifest(pruner, which, link_of(&manifest));
        if (!error && !pruner->kept[which])
            error = sweep(pruner->store, push, pruner->why);
    }
    if (!error)
        report(pruner, pruner->kept[which] ? PRUNE_KEEP : PRUNE_DELETE, push);
    return error;
}

/* Before older backups are deleted for its sake. */
static int keep_and_check(struct pruner *pruner, struct backup_summary *backup)
{
    AUTO_MANIFEST struct manifest manifest = {0};
    int committed = load_if_committed(pruner, &backup->push, &manifest);
    int error =
        committed > 0 ? chain_check(pruner->store, &manifest, false, pruner->why) : committed;
    keep_chain(pruner, (struct link){backup->push, backup->depth, manifest.page_seed});
    backup->lacks_objects = committed == 0 || error;
    if (!is_damage(error))
        return error;
    message_error("%s", pruner->why->text);
    pruner->found_damage = true;
    return 0;
}

static int choose_kept_backups(struct pruner *pruner)
{
    const struct catalog *catalog = &pruner->catalog;
    int64_t now = store_now(pruner->store);
    int error = 0;
    for (size_t at = catalog->count; !error && at-- > 0;) {
        if (retention_keeps(&pruner->options->retention, catalog->backups, catalog->count, at, now))
            error = keep_and_check(pruner, &catalog->backups[at]);
    }
    return error ? error : keep_parents_of_newcomers(pruner);
}

/* Children go before their parents, so that a prune which is cut short breaks no chain. */
static int delete_other_backups(struct pruner *pruner)
{
    int error = 0;
    for (uint64_t depth = MAX_CHAIN + 1; depth-- > 0;) {
        for (size_t at = 0; !error && at < pruner->catalog.count; at++) {
            const struct backup_summary *backup = &pruner->catalog.backups[at];
            if (backup->depth == depth && pruner->kept[at])
                report(pruner, PRUNE_KEEP, &backup->push);
            else if (backup->depth == depth)
                error = delete_backup(pruner, at);
        }
    }
    return error;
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
    return traces_add(&pruner->leftovers, upload->key, upload->started, pruner->why);
}

/* Fresh objects with neither a lease nor a manifest may be a copy of a backup that is still
 * arriving. */
static int clear_if_dead(struct pruner *pruner, const struct trace *trace)
{
    const struct push_id *push = &trace->push;
    bool dry_run = pruner->options->dry_run;
    enum lease_state lease;
    AUTO_MANIFEST struct manifest manifest = {0};
    int error = lease_examine(pruner->store, push, &lease, NULL, pruner->why);
    int committed = error ? error : load_if_committed(pruner, push, &manifest);
    if (committed < 0)
        return committed == -EBADMSG ? 0 : committed;
    if (committed)
        return lease == LEASE_DEAD && !dry_run
                   ? store_delete(pruner->store, key_in_push(push, LEASE_OBJECT).text, pruner->why)
                   : 0;
    bool is_dead =
        lease == LEASE_DEAD || (lease == LEASE_NONE && is_stale(pruner, trace->last_written));
    if (is_dead && gap_may_need(pruner, (struct link){*push, MAX_CHAIN}))
        return 0;
    error = is_dead && !dry_run ? sweep(pruner->store, push, pruner->why) : 0;
    if (!error)
        report(pruner, is_dead ? PRUNE_CLEAR : PRUNE_SPARE, push);
    return error;
}

static int clear_leftovers(struct pruner *pruner)
{
    int error = traces_add_objects(&pruner->leftovers, pruner->store, pruner->why);
    if (!error)
        error = store_list_unfinished(pruner->store, "", trace_upload, pruner, pruner->why);
    size_t count;
    const struct trace *traces = traces_merge(&pruner->leftovers, &count);
    for (size_t at = 0; !error && at < count; at++) {
        if (traces[at].has_lease || !catalog_find(&pruner->catalog, &traces[at].push))
            error = clear_if_dead(pruner, &traces[at]);
    }
    return error;
}

static int prune_catalog(struct pruner *pruner)
{
    if (pruner->catalog.needs_newer)
        return failure_set(pruner->why, -EPROTONOSUPPORT,
                           "nothing was pruned: those backups may depend on others");
    pruner->kept = calloc(pruner->catalog.count + 1, sizeof(bool));
    if (!pruner->kept)
        return out_of_memory(pruner->why);
    int error = choose_kept_backups(pruner);
    if (!error)
        error = delete_other_backups(pruner);
    if (!error)
        error = clear_leftovers(pruner);
    if (!error && (pruner->catalog.unusable > 0 || pruner->found_damage))
        return failure_set(pruner->why, -EBADMSG,
                           "the damaged backups were neither counted nor deleted; to give one up, "
                           "delete its manifest");
    return error;
}

int prune(struct store *store, const struct prune_options *options, struct failure *why)
{
    struct pruner pruner = {.store = store, .options = options, .why = why};
    int error = catalog_read(store, &pruner.catalog, why);
    if (!error)
        error = prune_catalog(&pruner);
    catalog_free(&pruner.catalog);
    traces_free(&pruner.leftovers);
    bytes_free(&pruner.gaps);
    free(pruner.kept);
    return error;
}
