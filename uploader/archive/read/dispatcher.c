#include "archive/read/dispatcher.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "archive/catalog.h"
#include "archive/conveyor.h"
#include "archive/format/codec.h"

/* All is fixed while the workers run. A batch belongs to the stage that has its slot. */
struct dispatcher {
    struct task *task;
    const struct chain *chain;
    const struct fetch_budget *budget;
    const struct fetch_client *client;
    struct conveyor *conveyor;
    struct batch *batches;
    struct codec *codecs;
    struct buffers downloads;
    struct buffers scratch;
    sem_t download_turns;

    struct batch *filling; /* the filler's own */
};

static struct batch_range *ranges_of(const struct batch *batch)
{
    return (struct batch_range *)batch->ranges.data;
}

static struct key key_of(const struct dispatcher *dispatcher, const struct batch_range *range)
{
    const struct manifest *manifest = chain_link(dispatcher->chain, range->link);
    return key_in_series(&manifest->summary.push, manifest_data_series(manifest), range->object);
}

static int download_range(struct dispatcher *dispatcher, unsigned slot,
                          const struct batch_range *range, struct failure *why)
{
    while (sem_wait(&dispatcher->download_turns) != 0)
        ;
    int error =
        store_get(dispatcher->task->store, key_of(dispatcher, range).text, range->offset,
                  buffer_at(dispatcher->downloads, slot) + range->position, range->size, why);
    sem_post(&dispatcher->download_turns);
    return chain_blame(dispatcher->chain, range->link, error, why);
}

static int download(struct dispatcher *dispatcher, unsigned slot, struct failure *why)
{
    const struct batch *batch = &dispatcher->batches[slot];
    size_t count = ARRAY_COUNT(&batch->ranges, struct batch_range);
    int error = 0;
    for (size_t at = 0, position = 0; !error && at < count && !ranges_of(batch)[at].is_late; at++) {
        struct batch_range *range = &ranges_of(batch)[at];
        range->position = position;
        position += range->size;
        error = download_range(dispatcher, slot, range, why);
    }
    return error;
}

static int expand(struct dispatcher *dispatcher, unsigned slot, unsigned worker,
                  const struct batch_piece *piece, uint8_t *out, struct failure *why)
{
    const struct batch_range *range = &ranges_of(&dispatcher->batches[slot])[piece->range];
    const struct frame_place *place = &piece->stored;
    struct slice stored = slice_of(buffer_at(dispatcher->downloads, slot) + range->position +
                                       (place->offset - range->offset),
                                   place->stored_size);
    struct hash128 hash = hash128(stored, 0);
    const char *problem = "a frame's checksum does not match";
    if (memcmp(&hash, &place->hash, sizeof(hash)) == 0) {
        ssize_t size =
            codec_expand(&dispatcher->codecs[worker], stored, out, dispatcher->budget->frame_size);
        if (size == (ssize_t)place->size)
            return 0;
        if (size == -ENOMEM)
            return out_of_memory(why);
        problem = "a frame does not expand";
    }
    int error =
        object_is_damaged(dispatcher->task->store, key_of(dispatcher, range).text, problem, why);
    return chain_blame(dispatcher->chain, range->link, error, why);
}

static int compare_origins(const void *left, const void *right)
{
    const struct batch_piece *a = left;
    const struct batch_piece *b = right;
    if (a->range != b->range)
        return a->range < b->range ? -1 : 1;
    return (a->stored.offset > b->stored.offset) - (a->stored.offset < b->stored.offset);
}

/* Into the worker's scratch. Pieces are sorted, so that each stored frame is expanded once, and a
 * late range can take the place of those before it. */
static int put_together(struct dispatcher *dispatcher, unsigned slot, unsigned worker,
                        const struct batch_frame *frame, struct failure *why)
{
    const struct batch *batch = &dispatcher->batches[slot];
    struct batch_piece *pieces = (struct batch_piece *)batch->pieces.data + frame->first_piece;
    uint8_t *out = buffer_at(dispatcher->scratch, worker);
    if (frame->piece_count == 1 && pieces->range != PIECE_OF_TEXT && pieces->from == 0)
        return expand(dispatcher, slot, worker, pieces, out, why);
    uint8_t *expanded = out + dispatcher->budget->frame_size;
    qsort(pieces, frame->piece_count, sizeof(*pieces), compare_origins);
    for (const struct batch_piece *piece = pieces; piece < pieces + frame->piece_count; piece++) {
        bool is_text = piece->range == PIECE_OF_TEXT;
        bool is_at_hand = is_text || (piece > pieces && compare_origins(piece - 1, piece) == 0);
        bool begins_range = !is_text && (piece == pieces || piece[-1].range != piece->range);
        int error = 0;
        if (begins_range && ranges_of(batch)[piece->range].is_late)
            error = download_range(dispatcher, slot, &ranges_of(batch)[piece->range], why);
        if (!error && !is_at_hand)
            error = expand(dispatcher, slot, worker, piece, expanded, why);
        if (error)
            return error;
        memcpy(out + piece->to, (is_text ? batch->text.data : expanded) + piece->from, piece->size);
    }
    return 0;
}

static int deliver_frame(struct dispatcher *dispatcher, unsigned slot, unsigned worker,
                         const struct batch_frame *frame, struct failure *why)
{
    struct batch *batch = &dispatcher->batches[slot];
    struct fetched_frame fetched = {
        .data = buffer_at(dispatcher->scratch, worker),
        .size = frame->size,
        .spans = frame->span_count ? (struct span *)batch->spans.data + frame->first_span : NULL,
        .span_count = frame->span_count,
        .worker = worker,
        .findings = &batch->findings};
    int error = put_together(dispatcher, slot, worker, frame, why);
    if (!error)
        error = dispatcher->client->take_frame(dispatcher->client->context, &fetched, why);
    for (size_t at = 0; at < fetched.span_count; at++)
        dispatcher->task->done += fetched.spans[at].size;
    return error ? error : task_check(dispatcher->task, why);
}

static int deliver_frames(struct dispatcher *dispatcher, unsigned slot, unsigned worker,
                          struct failure *why)
{
    const struct bytes *frames = &dispatcher->batches[slot].frames;
    int error = 0;
    for (size_t at = 0; !error && at < ARRAY_COUNT(frames, struct batch_frame); at++)
        error =
            deliver_frame(dispatcher, slot, worker, (struct batch_frame *)frames->data + at, why);
    return error;
}

static int work_on_batch(void *context, unsigned slot, unsigned worker, struct failure *why)
{
    struct dispatcher *dispatcher = context;
    int error = batch_has_failed(&dispatcher->batches[slot]) ? out_of_memory(why)
                                                             : download(dispatcher, slot, why);
    if (error || dispatcher->client->in_order)
        return error;
    return deliver_frames(dispatcher, slot, worker, why);
}

static int finish_batch(void *context, unsigned slot, struct failure *why)
{
    struct dispatcher *dispatcher = context;
    const struct fetch_client *client = dispatcher->client;
    const struct batch *batch = &dispatcher->batches[slot];
    int error = client->in_order ? deliver_frames(dispatcher, slot, 0, why) : 0;
    if (error || !client->take_batch || batch->stored_size == 0)
        return error;
    struct fetched_batch fetched = {
        .object = ranges_of(batch)->object,
        .offset = ranges_of(batch)->offset,
        .stored = slice_of(buffer_at(dispatcher->downloads, slot), batch->stored_size),
        .findings = bytes_slice(&batch->findings)};
    return batch->findings.failed ? out_of_memory(why)
                                  : client->take_batch(client->context, &fetched, why);
}

static void release_batch(void *context, unsigned slot)
{
    struct dispatcher *dispatcher = context;
    struct batch *batch = &dispatcher->batches[slot];
    const struct span *spans = (const struct span *)batch->spans.data;
    for (size_t at = 0; at < ARRAY_COUNT(&batch->spans, struct span); at++) {
        if (spans[at].ends_file)
            fetch_client_release(dispatcher->client, spans[at].file);
    }
    batch_clear(batch);
}

static void dispatcher_free(struct dispatcher *dispatcher)
{
    for (unsigned at = 0; dispatcher->batches && at < dispatcher->budget->batches; at++)
        batch_free(&dispatcher->batches[at]);
    for (unsigned at = 0; dispatcher->codecs && at < dispatcher->budget->workers; at++)
        codec_free(&dispatcher->codecs[at]);
    task_release(dispatcher->task, dispatcher->scratch);
    task_release(dispatcher->task, dispatcher->downloads);
    sem_destroy(&dispatcher->download_turns);
    free(dispatcher->batches);
    free(dispatcher->codecs);
    free(dispatcher);
}

int dispatcher_start(struct task *task, const struct chain *chain,
                     const struct fetch_budget *budget, const struct fetch_client *client,
                     struct dispatcher **started, struct failure *why)
{
    struct dispatcher *dispatcher = malloc(sizeof(*dispatcher));
    if (!dispatcher)
        return out_of_memory(why);
    *dispatcher = (struct dispatcher){task,
                                      chain,
                                      budget,
                                      client,
                                      .batches = calloc(budget->batches, sizeof(struct batch)),
                                      .codecs = calloc(budget->workers, sizeof(struct codec))};
    sem_init(&dispatcher->download_turns, 0, budget->downloads);
    struct conveyor_plan plan = {.name = "fetch",
                                 .slots = budget->batches,
                                 .workers = budget->workers,
                                 .context = dispatcher,
                                 .work = work_on_batch,
                                 .finish = finish_batch,
                                 .release = release_batch};
    int error = dispatcher->batches && dispatcher->codecs ? 0 : out_of_memory(why);
    if (!error)
        error =
            task_reserve(task, budget->batches, budget->batch_size, &dispatcher->downloads, why);
    if (!error)
        error =
            task_reserve(task, budget->workers, budget->scratch_size, &dispatcher->scratch, why);
    if (!error)
        error = conveyor_start(task, &plan, &dispatcher->conveyor, why);
    if (error) {
        dispatcher_free(dispatcher);
        return error;
    }
    dispatcher->filling = &dispatcher->batches[conveyor_next(dispatcher->conveyor)];
    *started = dispatcher;
    return 0;
}

struct batch *dispatcher_batch(struct dispatcher *dispatcher)
{
    return dispatcher->filling;
}

void dispatcher_send(struct dispatcher *dispatcher)
{
    batch_end_frame(dispatcher->filling);
    conveyor_send(dispatcher->conveyor);
    dispatcher->filling = &dispatcher->batches[conveyor_next(dispatcher->conveyor)];
}

int dispatcher_end(struct dispatcher *dispatcher, int error, struct failure *why)
{
    struct task *task = dispatcher->task;
    task_fail(task, error, why);
    dispatcher_send(dispatcher);
    conveyor_stop(dispatcher->conveyor);
    dispatcher_free(dispatcher);
    return task_check(task, why);
}
