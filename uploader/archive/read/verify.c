#include "archive/read/verify.h"

#include <fcntl.h>
#include <poll.h>

#include "archive/catalog.h"
#include "archive/read/fetcher.h"
#include "archive/read/index.h"
#include "archive/read/series_reader.h"
#include "base/cleanup.h"
#include "base/text.h"

static int want_every_file(void *context, const struct entry *entry, void **file,
                           struct failure *why)
{
    (void)entry, (void)why;
    *file = context;
    return 0;
}

static void report_note(void *context, const struct note *note)
{
    (void)context;
    note_report(note);
}

static int fetch_everything(struct task *task, const struct manifest *manifest, uint64_t downloads,
                            struct fetch_client client, struct failure *why)
{
    client.every_frame = true;
    task->total = manifest->summary.bytes;
    struct fetch_budget budget;
    int error = fetch_plan(task, manifest, downloads, &budget, why);
    if (!error)
        error = catalog_check_sizes(task->store, manifest, false, why);
    return error ? error : fetch(task, manifest, &budget, &client, why);
}

static int check_object(struct store *store, const char *key, const struct object_sum *sum,
                        struct failure *why)
{
    AUTO_FREE char *data = NULL;
    return catalog_fetch(store, key, sum, &data, why);
}

static int check_sums(struct store *store, const struct manifest *manifest, struct failure *why)
{
    return check_object(store, key_of_single(&manifest->summary.push, SINGLE_SUMS).text,
                        &manifest->singles[SINGLE_SUMS], why);
}

int verify_spare_objects(struct store *store, const struct manifest *manifest, struct failure *why)
{
    int error = check_sums(store, manifest, why);
    for (size_t at = 0; !error && at < manifest_count(manifest, SERIES_PAGES); at++)
        error = check_object(store, key_in_series(&manifest->summary.push, SERIES_PAGES, at).text,
                             manifest_object(manifest, SERIES_PAGES, at), why);
    if (error)
        failure_set(why, error, "%s; the data itself is sound, and all of it was written",
                    why->text);
    return error;
}

struct verifier {
    struct store *store;
    const struct manifest *manifest;
    struct fetch_client witness;

    /* Only check_batch uses these. */
    struct sha256 object_sum;
    struct series_reader pages;
    struct bytes expected;
};

static int show_entry(void *context, const struct entry *entry, void **file, struct failure *why)
{
    const struct fetch_client *witness = &((struct verifier *)context)->witness;
    return witness->take_entry ? witness->take_entry(witness->context, entry, file, why)
                               : want_every_file(context, entry, file, why);
}

static void show_note(void *context, const struct note *note)
{
    const struct fetch_client *witness = &((struct verifier *)context)->witness;
    note_report(note);
    if (witness->take_note)
        witness->take_note(witness->context, note);
}

static void release_shown_file(void *context, void *file)
{
    const struct fetch_client *witness = &((struct verifier *)context)->witness;
    if (witness->release_file)
        witness->release_file(witness->context, file);
}

static int hash_frame(void *context, const struct fetched_frame *frame, struct failure *why)
{
    const struct verifier *verifier = context;
    for (size_t at = 0; at < frame->span_count; at++) {
        const struct span *span = &frame->spans[at];
        hash_pages(slice_of(frame->data + span->frame_offset, span->size),
                   verifier->manifest->page_seed, frame->findings);
    }
    const struct fetch_client *witness = &verifier->witness;
    return witness->take_frame ? witness->take_frame(witness->context, frame, why) : 0;
}

static int check_batch(void *context, const struct fetched_batch *batch, struct failure *why)
{
    struct verifier *verifier = context;
    const struct manifest *manifest = verifier->manifest;
    struct key key = key_in_series(&manifest->summary.push, SERIES_DATA, batch->object);
    const struct object_sum *object = manifest_object(manifest, SERIES_DATA, batch->object);
    sha256_add(&verifier->object_sum, batch->stored);
    if (batch->offset + batch->stored.size == object->size &&
        !text_equal(sha256_end(&verifier->object_sum).text, object->sha256.text))
        return object_is_damaged(verifier->store, key.text, "its checksum does not match", why);

    struct slice found = batch->findings;
    verifier->expected.size = 0;
    int error = series_read(&verifier->pages, found.size, &verifier->expected, why);
    if (!error && found.size > 0 && memcmp(found.data, verifier->expected.data, found.size) != 0)
        return object_is_damaged(verifier->store, key.text, "a page does not match its hash", why);
    return error;
}

int verify(struct task *task, const struct manifest *manifest, uint64_t downloads,
           const struct fetch_client *witness, struct failure *why)
{
    struct verifier verifier = {
        .store = task->store, .manifest = manifest, .pages = {task->store, manifest, SERIES_PAGES}};
    if (witness)
        verifier.witness = *witness;
    struct fetch_client client = {.context = &verifier,
                                  .take_entry = show_entry,
                                  .take_note = show_note,
                                  .take_frame = hash_frame,
                                  .take_batch = check_batch,
                                  .release_file = release_shown_file};
    int error = check_sums(task->store, manifest, why);
    if (!error)
        error = fetch_everything(task, manifest, downloads, client, why);
    if (!error && !series_has_ended(&verifier.pages))
        error = series_is_damaged(&verifier.pages, "there are more hashes than pages", why);
    sha256_end(&verifier.object_sum);
    series_reader_free(&verifier.pages);
    bytes_free(&verifier.expected);
    return error;
}

static int write_frame(void *context, const struct fetched_frame *frame, struct failure *why)
{
    struct pollfd output = {.fd = *(const int *)context, .events = POLLOUT};
    for (struct slice rest = slice_of(frame->data, frame->size); rest.size > 0;) {
        ssize_t size = write(output.fd, rest.data, rest.size);
        if (size >= 0)
            slice_take(&rest, size);
        else if (errno == EAGAIN)
            poll(&output, 1, -1);
        else if (errno != EINTR)
            return failure_set(why, -errno, "cannot write the output: %m");
    }
    return 0;
}

int cat(struct task *task, const struct manifest *manifest, uint64_t downloads, int fd,
        struct failure *why)
{
    fcntl(fd, F_SETPIPE_SZ, (int)MIB); /* only for speed, and only pipes take it */
    struct fetch_client client = {.context = &fd,
                                  .in_order = true,
                                  .take_entry = want_every_file,
                                  .take_note = report_note,
                                  .take_frame = write_frame};
    int error = fetch_everything(task, manifest, downloads, client, why);
    return error ? error : verify_spare_objects(task->store, manifest, why);
}
