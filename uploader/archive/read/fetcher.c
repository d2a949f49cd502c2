#include "archive/read/fetcher.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "archive/catalog.h"
#include "archive/conveyor.h"
#include "archive/format/codec.h"
#include "archive/read/index.h"

/* A batch ends at either, so that data which compresses well, and small files, still spread over
 * all the workers. */
#define BATCH_MAX_CONTENTS (64 * MIB)
#define BATCH_MAX_SPANS 1024

struct batch_frame {
    struct frame_place place;
    size_t first_span;
    size_t span_count;
};

struct batch {
    struct bytes frames; /* of struct batch_frame */
    struct bytes spans;  /* of struct span */
    struct bytes findings;
    uint32_t object;
    uint64_t offset;
    size_t stored_size;
    uint64_t size;
};

struct fetcher {
    /* Fixed. */
    struct task *task;
    const struct manifest *manifest;
    const struct fetch_budget *budget;
    const struct fetch_client *client;
    struct conveyor *conveyor;
    struct batch *batches;
    struct codec *codecs;
    struct buffers downloads;
    struct buffers scratch;
    sem_t download_turns;

    /* The thread's that reads the index. */
    struct span_cutter cutter;
    struct batch *batch; /* the one being filled */
};

static size_t span_count(const struct batch *batch)
{
    return batch->spans.size / sizeof(struct span);
}

static struct key key_of(const struct fetcher *fetcher, const struct batch *batch)
{
    return key_in_series(&fetcher->manifest->summary.push, SERIES_DATA, batch->object);
}

static int download(struct fetcher *fetcher, unsigned slot, struct failure *why)
{
    const struct batch *batch = &fetcher->batches[slot];
    while (sem_wait(&fetcher->download_turns) != 0)
        ;
    int error = store_get(fetcher->task->store, key_of(fetcher, batch).text, batch->offset,
                          buffer_at(fetcher->downloads, slot), batch->stored_size, why);
    sem_post(&fetcher->download_turns);
    return error;
}

static int deliver_frame(struct fetcher *fetcher, struct batch *batch,
                         const struct batch_frame *frame, struct slice stored, unsigned worker,
                         struct failure *why)
{
    struct store *store = fetcher->task->store;
    struct hash128 hash = hash128(stored, 0);
    if (memcmp(&hash, &frame->place.hash, sizeof(hash)) != 0)
        return object_is_damaged(store, key_of(fetcher, batch).text,
                                 "a frame's checksum does not match", why);
    struct fetched_frame fetched = {
        .data = buffer_at(fetcher->scratch, worker),
        .size = frame->place.size,
        .spans = frame->span_count ? (struct span *)batch->spans.data + frame->first_span : NULL,
        .span_count = frame->span_count,
        .worker = worker,
        .findings = &batch->findings};
    if (codec_expand(&fetcher->codecs[worker], stored, fetched.data, fetcher->scratch.size) !=
        (ssize_t)fetched.size)
        return object_is_damaged(store, key_of(fetcher, batch).text, "a frame does not expand",
                                 why);
    int error = fetcher->client->take_frame(fetcher->client->context, &fetched, why);
    for (size_t at = 0; at < fetched.span_count; at++)
        fetcher->task->done += fetched.spans[at].size;
    return error ? error : task_check(fetcher->task, why);
}

static int deliver_frames(struct fetcher *fetcher, unsigned slot, unsigned worker,
                          struct failure *why)
{
    struct batch *batch = &fetcher->batches[slot];
    struct slice rest = slice_of(buffer_at(fetcher->downloads, slot), batch->stored_size);
    int error = 0;
    for (const struct batch_frame *frame = (struct batch_frame *)batch->frames.data;
         !error && rest.size > 0; frame++)
        error = deliver_frame(fetcher, batch, frame, slice_take(&rest, frame->place.stored_size),
                              worker, why);
    return error;
}

static int work_on_batch(void *context, unsigned slot, unsigned worker, struct failure *why)
{
    struct fetcher *fetcher = context;
    int error = download(fetcher, slot, why);
    return error || fetcher->client->in_order ? error : deliver_frames(fetcher, slot, worker, why);
}

static int finish_batch(void *context, unsigned slot, struct failure *why)
{
    struct fetcher *fetcher = context;
    const struct fetch_client *client = fetcher->client;
    const struct batch *batch = &fetcher->batches[slot];
    int error = client->in_order ? deliver_frames(fetcher, slot, 0, why) : 0;
    if (error || !client->take_batch)
        return error;
    struct fetched_batch fetched = {
        .object = batch->object,
        .offset = batch->offset,
        .stored = slice_of(buffer_at(fetcher->downloads, slot), batch->stored_size),
        .findings = bytes_slice(&batch->findings)};
    return batch->findings.failed ? out_of_memory(why)
                                  : client->take_batch(client->context, &fetched, why);
}

static void release_file(const struct fetcher *fetcher, void *file)
{
    if (fetcher->client->release_file)
        fetcher->client->release_file(fetcher->client->context, file);
}

static void release_batch(void *context, unsigned slot)
{
    struct fetcher *fetcher = context;
    struct batch *batch = &fetcher->batches[slot];
    const struct span *spans = (const struct span *)batch->spans.data;
    for (size_t at = 0; at < span_count(batch); at++) {
        if (spans[at].ends_file)
            release_file(fetcher, spans[at].file);
    }
    batch->frames.size = batch->spans.size = batch->findings.size = 0;
    batch->stored_size = batch->size = 0;
}

static void send_batch(struct fetcher *fetcher)
{
    conveyor_send(fetcher->conveyor);
    fetcher->batch = &fetcher->batches[conveyor_next(fetcher->conveyor)];
}

static bool continues_batch(const struct fetcher *fetcher, const struct frame_place *place)
{
    const struct batch *batch = fetcher->batch;
    return place->object == batch->object && place->offset == batch->offset + batch->stored_size &&
           batch->stored_size + place->stored_size <= fetcher->budget->batch_size &&
           batch->size < BATCH_MAX_CONTENTS && span_count(batch) < BATCH_MAX_SPANS;
}

static int add_frame(struct fetcher *fetcher, const struct frame_place *place, struct failure *why)
{
    if (fetcher->batch->stored_size > 0 && !continues_batch(fetcher, place))
        send_batch(fetcher);
    struct batch *batch = fetcher->batch;
    struct batch_frame frame = {.place = *place, .first_span = span_count(batch)};
    span_cutter_cut(&fetcher->cutter, place->size, &batch->spans);
    frame.span_count = span_count(batch) - frame.first_span;
    if (frame.span_count > 0 || fetcher->client->every_frame) {
        if (batch->stored_size == 0) {
            batch->object = place->object;
            batch->offset = place->offset;
        }
        bytes_add(&batch->frames, &frame, sizeof(frame));
        batch->stored_size += place->stored_size;
        batch->size += place->size;
    }
    return batch->spans.failed || batch->frames.failed ? out_of_memory(why) : 0;
}

static int add_entry(struct fetcher *fetcher, const struct entry *entry, struct failure *why)
{
    const struct fetch_client *client = fetcher->client;
    void *file = NULL;
    int error = client->take_entry ? client->take_entry(client->context, entry, &file, why) : 0;
    if (error || !file)
        return error;
    bool has_data = entry->extents.size > 0;
    if (has_data && span_cutter_add(&fetcher->cutter, entry, file) == 0)
        return 0;
    release_file(fetcher, file);
    return has_data ? out_of_memory(why) : 0;
}

static int add_record(void *context, const struct record *record, struct failure *why)
{
    struct fetcher *fetcher = context;
    int error = 0;
    if (record->type == RECORD_ENTRY)
        error = add_entry(fetcher, &record->entry, why);
    else if (record->type == RECORD_FRAME)
        error = add_frame(fetcher, &record->frame, why);
    else if (fetcher->client->take_note)
        fetcher->client->take_note(fetcher->client->context, &record->note);
    return error ? error : task_check(fetcher->task, why);
}

static int run(struct fetcher *fetcher, struct failure *why)
{
    struct conveyor_plan plan = {.name = "fetch",
                                 .slots = fetcher->budget->batches,
                                 .workers = fetcher->budget->workers,
                                 .context = fetcher,
                                 .work = work_on_batch,
                                 .finish = finish_batch,
                                 .release = release_batch};
    int error = conveyor_start(fetcher->task, &plan, &fetcher->conveyor, why);
    if (error)
        return error;
    fetcher->batch = &fetcher->batches[conveyor_next(fetcher->conveyor)];
    error = index_read(fetcher->task->store, fetcher->manifest, add_record, fetcher, why);
    task_fail(fetcher->task, error, why);
    if (fetcher->batch->stored_size > 0)
        conveyor_send(fetcher->conveyor);
    conveyor_stop(fetcher->conveyor);
    for (void *file; (file = span_cutter_drop(&fetcher->cutter));)
        release_file(fetcher, file);
    return task_check(fetcher->task, why);
}

int fetch_plan(struct task *task, const struct manifest *manifest, uint64_t downloads,
               struct fetch_budget *budget, struct failure *why)
{
    return budget_for_fetch(pool_budget(engine_pool(task->engine)),
                            downloads ? (unsigned)downloads : task->cpus, manifest->frame_size,
                            budget, why);
}

int fetch(struct task *task, const struct manifest *manifest, const struct fetch_budget *budget,
          const struct fetch_client *client, struct failure *why)
{
    struct fetcher fetcher = {.task = task,
                              .manifest = manifest,
                              .budget = budget,
                              .client = client,
                              .batches = calloc(budget->batches, sizeof(struct batch)),
                              .codecs = calloc(budget->workers, sizeof(struct codec))};
    span_cutter_init(&fetcher.cutter);
    sem_init(&fetcher.download_turns, 0, budget->downloads);
    int error = task_reserve(task, budget->batches, budget->batch_size, &fetcher.downloads, why);
    if (!error)
        error = task_reserve(task, budget->workers, budget->scratch_size, &fetcher.scratch, why);
    if (!error)
        error = fetcher.batches && fetcher.codecs ? run(&fetcher, why) : out_of_memory(why);
    for (unsigned at = 0; fetcher.batches && at < budget->batches; at++) {
        bytes_free(&fetcher.batches[at].frames);
        bytes_free(&fetcher.batches[at].spans);
        bytes_free(&fetcher.batches[at].findings);
    }
    for (unsigned at = 0; fetcher.codecs && at < budget->workers; at++)
        codec_free(&fetcher.codecs[at]);
    task_release(task, fetcher.downloads);
    task_release(task, fetcher.scratch);
    free(fetcher.batches);
    free(fetcher.codecs);
    sem_destroy(&fetcher.download_turns);
    return error;
}
